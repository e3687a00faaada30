package daemon

import (
	"errors"
	"fmt"

	"github.com/ebbd/ebbd/daemon/control"
	"github.com/ebbd/ebbd/daemon/health"
	"github.com/ebbd/ebbd/daemon/report"
	"github.com/ebbd/ebbd/daemon/state"
)

// order carries out hold, drain or resume. It keeps no order that could not take effect.
func (d *Daemon) order(request control.Request) (control.Orders, error) {
	asked := control.Orders{Hold: request.Verb == "hold", Drain: request.Verb == "drain", Evict: request.Evict}
	if err := d.obstacle(asked); err != nil {
		return control.Orders{}, fmt.Errorf("the %s would have no effect: %w", request.Verb, err)
	}
	d.state.Order(request)
	d.announce("The operator ordered: " + request.Verb + ".")
	return d.state.Orders(), nil
}

// obstacle says why orders cannot take effect, if so.
func (d *Daemon) obstacle(orders control.Orders) error {
	switch {
	case !orders.Hold && !orders.Drain:
		return nil
	case d.neighbours.KoordletPID != 0:
		return errors.New("koordlet is running, so ebbd only observes")
	case !d.enforcing:
		return errors.New("ebbd is in observe mode")
	case !orders.Drain:
		return nil
	case !d.api.client.HasAPI():
		return errors.New("there is no API server")
	case orders.Evict:
		return nil
	case !d.config.Report.BatchCapacity:
		return errors.New("report.batch_capacity is off, so ebbd offers no room that it could withdraw")
	case d.node != nil && report.OfferedByOthers(d.node):
		return errors.New("another program offers this node's room, which ebbd cannot withdraw")
	default:
		return nil
	}
}

func (d *Daemon) takeNodeOrder(annotation string) {
	changed, err := d.state.SetAnnotation(annotation)
	d.board.SetPart(health.BadAnnotation, "order", err)
	if changed {
		d.announce(fmt.Sprintf("The Node's annotation %s is now %.60q.", state.OrderAnnotation, annotation))
	}
}

// reviewOrders is for the orders that are standing: they can run out, or lose their effect.
func (d *Daemon) reviewOrders() {
	if d.state.ExpireHold() {
		d.announce("The hold has run out.")
	}
	if d.state.ExpireAnnotation() {
		d.announce("The order on the Node has run out.")
	}
	d.board.Set(health.OrderIneffective, d.obstacle(d.state.Orders()))
}

func (d *Daemon) announce(text string) {
	d.decisions.Add("", text)
	d.options.Log.Info().Msg(text)
	d.publishNow()
}
