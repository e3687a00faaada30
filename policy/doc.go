// Package policy decides what batch pods may use. Its functions take readings and settings and return a plan with
// the reason for each value. They do no I/O and read no clock.
//
// Start at plan.go. The other files follow docs/decisions.md: classify.go says which pods, limits.go what each gets,
// cpu.go and adaptive.go how much CPU batch has, share.go who gets it, memory.go, bounds.go and evict.go how memory is
// protected, and capacity.go what is advertised.
package policy

import "fmt"

// Reasons is the arithmetic behind a plan, a sentence each.
type Reasons []string

// Addf adds a sentence.
func (r *Reasons) Addf(format string, args ...any) { *r = append(*r, fmt.Sprintf(format, args...)) }
