package state

import (
	"fmt"
	"slices"
	"time"

	"github.com/ebbd/ebbd/daemon/control"
)

// OrderAnnotation on the Node gives an order to a whole pool with one kubectl command.
const OrderAnnotation = "ebbd/order"

// Orders joins the verbs' orders and the Node's.
func (s *Store) Orders() control.Orders {
	orders := s.orders
	switch orders.Annotation {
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
}

// SetAnnotation takes the Node's order. One that it does not know changes nothing.
func (s *Store) SetAnnotation(order string) (changed bool, err error) {
	if !slices.Contains([]string{"", "hold", "drain", "drain-evict"}, order) {
		return false, fmt.Errorf("%s: %.40q is not hold, drain or drain-evict", OrderAnnotation, order)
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
