package kube

import (
	"fmt"
	"math/big"
	"strconv"
	"strings"

	"github.com/ebbd/ebbd/policy"
)

// Quantity is a Kubernetes quantity as written, such as "1500m", "2Gi" or "1e3".
type Quantity string

// UnmarshalJSON also takes a bare number.
func (q *Quantity) UnmarshalJSON(text []byte) error {
	*q = ""
	if string(text) != "null" {
		*q = Quantity(strings.Trim(string(text), `"`))
	}
	return nil
}

// Value rounds up to a whole number. Absent and negative quantities are 0, and huge ones policy.Unlimited.
func (q Quantity) Value() (int64, error) { return q.scaled(0) }

// Milli is Value in thousandths.
func (q Quantity) Milli() (int64, error) { return q.scaled(3) }

// maxQuantityLength bounds the arithmetic. The API server's own forms are a quarter as long.
const maxQuantityLength = 100

// powers say what a suffix multiplies by.
type powers struct{ ten, two int64 }

var suffixPowers = map[string]powers{
	"n": {ten: -9}, "u": {ten: -6}, "m": {ten: -3}, "": {},
	"k": {ten: 3}, "M": {ten: 6}, "G": {ten: 9}, "T": {ten: 12}, "P": {ten: 15}, "E": {ten: 18},
	"Ki": {two: 10}, "Mi": {two: 20}, "Gi": {two: 30}, "Ti": {two: 40}, "Pi": {two: 50}, "Ei": {two: 60},
}

func (q Quantity) scaled(powerOfTen int64) (int64, error) {
	if q == "" {
		return 0, nil
	}
	text, negative := strings.CutPrefix(strings.TrimSpace(string(q)), "-")
	if !negative {
		text = strings.TrimPrefix(text, "+")
	}
	number, scale, valid := parseUnsigned(text)
	if !valid {
		return 0, fmt.Errorf("%.30q is not a quantity", string(q))
	}
	if negative {
		return 0, nil
	}
	scale.ten += powerOfTen
	scale.applyRoundingUp(number)
	if !number.IsInt64() {
		return policy.Unlimited, nil
	}
	return number.Int64(), nil
}

// parseUnsigned splits "1.5Gi" into the digits 15 and the powers that they are to be multiplied by.
func parseUnsigned(text string) (digits *big.Int, scale powers, valid bool) {
	if len(text) > maxQuantityLength {
		return nil, powers{}, false
	}
	suffix := strings.TrimLeft(text, "0123456789.")
	scale, valid = parseSuffix(suffix)
	if !valid {
		return nil, powers{}, false
	}
	whole, fraction, _ := strings.Cut(strings.TrimSuffix(text, suffix), ".")
	scale.ten -= int64(len(fraction))
	digits, valid = new(big.Int).SetString(whole+fraction, 10)
	return digits, scale, valid
}

func parseSuffix(suffix string) (scale powers, valid bool) {
	if named, isNamed := suffixPowers[suffix]; isNamed {
		return named, true
	}
	if suffix[0] != 'e' && suffix[0] != 'E' {
		return powers{}, false
	}
	exponent, err := strconv.ParseInt(suffix[1:], 10, 32)
	// Beyond this, any digits come to 1 or overflow.
	const maxExponent = 2 * maxQuantityLength
	return powers{ten: min(max(exponent, -maxExponent), maxExponent)}, err == nil
}

func (p powers) applyRoundingUp(number *big.Int) {
	number.Lsh(number, uint(p.two))
	factor := new(big.Int).Exp(big.NewInt(10), big.NewInt(max(p.ten, -p.ten)), nil)
	if p.ten >= 0 {
		number.Mul(number, factor)
		return
	}
	var remainder big.Int
	number.QuoRem(number, factor, &remainder)
	if remainder.Sign() > 0 {
		number.Add(number, big.NewInt(1))
	}
}
