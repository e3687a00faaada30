package state

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/ebbd/ebbd/daemon/control"
)

// OrderAnnotation on the Node gives an order to a whole pool with one kubectl command.
const OrderAnnotation = "ebbd/order"

// nodeOrder is the annotation's value, such as "hold until 2030-01-02T15:04:05Z".
type nodeOrder struct {
	verb  string
	until time.Time // zero for no end
}

func parseOrder(text string) (nodeOrder, error) {
	words := strings.Fields(text)
	if len(words) == 0 {
		return nodeOrder{}, nil
	}
	order := nodeOrder{verb: strings.ToLower(words[0])}
	if !slices.Contains([]string{"hold", "drain", "drain-evict"}, order.verb) {
		return nodeOrder{}, fmt.Errorf("%s: %.40q is not hold, drain or drain-evict", OrderAnnotation, words[0])
	}
	if len(words) == 1 {
		return order, nil
	}
	if len(words) == 3 && strings.EqualFold(words[1], "until") {
		if until, err := time.Parse(time.RFC3339, strings.ToUpper(words[2])); err == nil {
			order.until = until
			return order, nil
		}
	}
	return nodeOrder{}, fmt.Errorf(`%s: %.60q should end in a time with its zone, as in "%s until 2030-01-02T15:04:05Z"`, OrderAnnotation, text, order.verb)
}

func (o nodeOrder) hasRunOut() bool { return !o.until.IsZero() && time.Now().After(o.until) }

// ExpireAnnotation reports whether the Node's order has just run out.
func (s *Store) ExpireAnnotation() bool {
	changed, _ := s.SetAnnotation(s.orders.Annotation) // it was checked when it came
	return changed
}

// Orders joins the verbs' orders and the Node's.
func (s *Store) Orders() control.Orders {
	orders := s.orders
	order, _ := parseOrder(orders.Annotation) // it was checked when it came
	switch order.verb {
	case "hold":
		orders.Hold = true
		orders.HoldUntil = time.Time{}
	case "drain":
		orders.Drain = true
	case "drain-evict":
		orders.Drain = true
		orders.Evict = true
	}
	return orders
}

// Order carries out hold, drain or resume.
func (s *Store) Order(request control.Request) {
	isLifting := request.Verb == "resume" && (s.orders.Hold || s.orders.Drain)
	switch request.Verb {
	case "hold":
		s.orders.Hold = true
		s.orders.HoldUntil = time.Time{}
		if request.For > 0 {
			s.orders.HoldUntil = time.Now().Add(request.For)
		}
	case "drain":
		s.orders.Drain = true
		s.orders.Evict = request.Evict
	default:
		s.orders = control.Orders{Annotation: s.orders.Annotation}
	}
	s.save()
	if isLifting {
		s.stateFile.revoked.Store(true) // a full disk must not bring the order back at the next start
	}
}

// AwaitSaved says why the orders are not on disk, if so. Unlike the other methods, it is for any goroutine but the loop.
func (s *Store) AwaitSaved() error {
	const patience = 3 * time.Second // less than a verb waits for its answer
	result := make(chan error, 1)
	go func() { result <- s.stateFile.flush() }()
	select {
	case err := <-result:
		return err
	case <-time.After(patience):
		return fmt.Errorf("%s: the disk has not answered in %v", s.stateFile.path, patience)
	}
}

// SetAnnotation takes the Node's order. One that it does not know changes nothing.
func (s *Store) SetAnnotation(order string) (changed bool, err error) {
	parsed, err := parseOrder(order)
	if err != nil {
		return false, err
	}
	if parsed.verb == "" || parsed.hasRunOut() {
		order = ""
	}
	if order == s.orders.Annotation {
		return false, nil
	}
	s.orders.Annotation = order
	s.save()
	return true, nil
}

// ExpireHold reports whether a hold has just run out.
func (s *Store) ExpireHold() bool {
	if s.orders.HoldUntil.IsZero() || !time.Now().After(s.orders.HoldUntil) {
		return false
	}
	s.orders.Hold = false
	s.orders.HoldUntil = time.Time{}
	s.save()
	return true
}
