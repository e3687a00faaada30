package daemon

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/ebbd/ebbd/daemon/config"
	"github.com/ebbd/ebbd/daemon/control"
	"github.com/ebbd/ebbd/daemon/loop"
	"github.com/ebbd/ebbd/daemon/view"
)

// Answer carries out a verb. Any goroutine but the loop may call it: only the copying of state runs in the loop.
func (d *Daemon) Answer(request control.Request) (any, error) {
	switch request.Verb {
	case "status":
		return d.status()
	case "pods":
		pods, err := loop.Ask(d.loop, func() []view.Pod { return d.stage.pods("") })
		return view.ListPods(pods), err
	case "explain":
		return d.explain(request.Pod)
	case "config":
		return loop.Ask(d.loop, func() []config.Entry { return d.config.Entries() })
	case "hold", "drain", "resume":
		return d.answerOrder(request)
	default:
		return nil, fmt.Errorf("the running ebbd, %s, has no verb %q", d.options.Version, request.Verb)
	}
}

// answerOrder waits for the disk only once the order is in force.
func (d *Daemon) answerOrder(request control.Request) (control.Orders, error) {
	var refusal error
	orders, err := loop.Ask(d.loop, func() (orders control.Orders) {
		orders, refusal = d.order(request)
		return orders
	})
	if err := cmp.Or(err, refusal); err != nil {
		return control.Orders{}, err
	}
	if err := d.state.AwaitSaved(); err != nil {
		orders.Unsaved = err.Error()
	}
	return orders, nil
}

func (d *Daemon) status() (control.Status, error) {
	var readErr error
	scene, err := loop.Ask(d.loop, func() view.Scene {
		scene := d.scene()
		scene.Savings = d.ledger.Totals()
		scene.Wait.Histogram, readErr = d.stage.waits().Histogram()
		return scene
	})
	if err != nil {
		return control.Status{}, err
	}
	return scene.Status(), readErr
}

// explain takes what view.Resolve does, or nothing for the node.
func (d *Daemon) explain(name string) (control.Explanation, error) {
	var refusal error
	finish, err := loop.Ask(d.loop, func() (finish func() control.Explanation) {
		finish, refusal = d.gatherExplanation(name)
		return finish
	})
	if err := cmp.Or(err, refusal); err != nil {
		return control.Explanation{}, err
	}
	return finish(), nil
}

// gatherExplanation does the loop's part, and returns the rest, which reads files.
func (d *Daemon) gatherExplanation(name string) (finish func() control.Explanation, err error) {
	scene := d.scene()
	if name == "" {
		pods := d.stage.pods("")
		return func() control.Explanation { return scene.ExplainNode(pods) }, nil
	}
	var listed []view.Named
	for uid, spec := range d.list.Pods() {
		listed = append(listed, view.Named{Name: spec.FullName(), UID: uid})
	}
	found, ok, err := view.Resolve(name, d.stage.names(), listed, d.decisions.Remembered())
	if !ok {
		return nil, cmp.Or(err, scene.ExplainUnknown(name))
	}

	pods := d.stage.pods(found.UID)
	if i := slices.IndexFunc(pods, func(pod view.Pod) bool { return pod.UID == found.UID }); i >= 0 {
		return func() control.Explanation { return scene.ExplainRunning(&pods[i], pods) }, nil
	}
	if spec := d.list.Pods()[found.UID]; spec != nil {
		return func() control.Explanation { return scene.ExplainListed(spec) }, nil
	}
	return func() control.Explanation { return scene.ExplainGone(found.Name) }, nil
}
