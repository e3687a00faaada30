package cli

import (
	"errors"
	"fmt"
	"time"

	"github.com/ebbd/ebbd/daemon/control"
	"github.com/ebbd/ebbd/policy"
)

const (
	closureTimeout = 5 * time.Second
	closurePoll    = 20 * time.Millisecond
	drainPoll      = 500 * time.Millisecond
	// A pod that was bound just before the Node closed is not on the node at once, and a restart of ebbd takes a moment.
	drainSettle = 2 * time.Second
	awayLimit   = 30 * time.Second
)

func (f *flags) askStatus() (control.Status, error) {
	return control.Ask[control.Status](f.runDir, control.Request{Verb: "status"})
}

// awaitClosure returns once the Node offers no room.
func (f *flags) awaitClosure() error {
	began := time.Now()
	for {
		status, err := f.askStatus()
		if err != nil || !status.Capacity.MayBeOpen || (!status.Orders.Hold && !status.Orders.Drain) {
			return err
		}
		if time.Since(began) > closureTimeout {
			return errors.New("the order stands, but the Node may still offer room: the API server has not confirmed the change; see `ebbd status`")
		}
		time.Sleep(closurePoll)
	}
}

// awaitNoBatch returns once no batch pod has been on the node for a moment. A timeout of zero is none.
func (f *flags) awaitNoBatch(timeout time.Duration) error {
	began := time.Now()
	answeredAt := began
	seenAt := began
	for {
		status, err := f.askStatus()
		left := whatIsLeft(status)
		switch {
		case err != nil && time.Since(answeredAt) > awayLimit:
			return err
		case err != nil:
			left = "ebbd does not answer"
		case !status.Orders.Drain:
			return errors.New("the drain was ended before batch had gone")
		default:
			answeredAt = time.Now()
		}

		if left != "" {
			seenAt = time.Now()
		}
		if time.Since(seenAt) >= drainSettle {
			return nil
		}
		if left != "" && timeout > 0 && time.Since(began) >= timeout {
			return fmt.Errorf("after %v, %s; the drain goes on", timeout, left)
		}
		time.Sleep(drainPoll)
	}
}

// whatIsLeft returns "" if there is no batch.
func whatIsLeft(status control.Status) string {
	switch count := status.Pods[policy.KindBatch]; {
	case count > 0:
		return fmt.Sprintf("batch pods are still running (%d)", count)
	case status.PodSource == "none":
		return "there is no current pod list"
	case status.Capacity.Claimed != policy.Amounts{}:
		return "batch pods are still bound to the node"
	default:
		return ""
	}
}
