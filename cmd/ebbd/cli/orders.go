package cli

import (
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/ebbd/ebbd/daemon/control"
)

// order sends an order, and then sees it through.
func (f *flags) order(request *control.Request, short string, then func(*cobra.Command) error) *cobra.Command {
	return verb(request.Verb, short, func(command *cobra.Command, _ []string) error {
		orders, err := control.Ask[control.Orders](f.runDir, *request)
		if err != nil {
			return err
		}
		if request.Verb == "resume" && orders.Annotation != "" {
			return fmt.Errorf("the Node's annotation still says %s; remove it with `kubectl annotate node NODE ebbd/order-`", orders.Annotation)
		}
		if orders.Unsaved == "" {
			fmt.Fprintf(command.OutOrStdout(), "Orders: %s.\n", printable(describeOrders(orders)))
			return then(command)
		}
		fmt.Fprintf(command.OutOrStdout(), "Orders: %s (not saved).\n", printable(describeOrders(orders)))
		unsaved := fmt.Errorf("the %s is in force, but could not be saved, so a restart of ebbd may undo it: %s. "+
			"ebbd keeps trying, and `ebbd status` shows state-unsaved until it succeeds", request.Verb, orders.Unsaved)
		return errors.Join(then(command), unsaved)
	})
}

func (f *flags) hold() *cobra.Command {
	request := &control.Request{Verb: "hold"}
	command := f.order(request, "Put batch at its floor, and offer no room", func(*cobra.Command) error { return f.awaitClosure() })
	command.Flags().DurationVar(&request.For, "for", 0, "end the hold after this long, such as 30m (default: until resume)")
	command.PreRunE = func(command *cobra.Command, _ []string) error {
		if command.Flags().Changed("for") && request.For <= 0 {
			return errors.New("--for must be above zero")
		}
		return nil
	}
	return command
}

func (f *flags) drain() *cobra.Command {
	request := &control.Request{Verb: "drain"}
	var wait bool
	var timeout time.Duration
	command := f.order(request, "Offer no room, so that batch ends by itself", func(command *cobra.Command) error {
		if err := f.awaitClosure(); err != nil || !wait {
			return err
		}
		if err := f.awaitNoBatch(timeout); err != nil {
			return err
		}
		fmt.Fprintln(command.OutOrStdout(), "No batch pod is left.")
		return nil
	})
	command.Flags().BoolVar(&request.Evict, "evict", false, "also evict the batch pods")
	command.Flags().BoolVar(&wait, "wait", false, "return once the batch pods have gone")
	command.Flags().DurationVar(&timeout, "timeout", 0, "with --wait, fail after this long, such as 30m (default: never)")
	command.PreRunE = func(command *cobra.Command, _ []string) error {
		if command.Flags().Changed("timeout") && (timeout <= 0 || !wait) {
			return errors.New("--timeout needs --wait, and must be above zero")
		}
		return nil
	}
	return command
}

func (f *flags) resume() *cobra.Command {
	return f.order(&control.Request{Verb: "resume"}, "End a hold or a drain", func(*cobra.Command) error { return nil })
}

func describeOrders(orders control.Orders) string {
	var parts []string
	switch {
	case !orders.HoldUntil.IsZero():
		parts = append(parts, "hold until "+orders.HoldUntil.Local().Format(time.DateTime))
	case orders.Hold:
		parts = append(parts, "hold")
	}
	switch {
	case orders.Evict:
		parts = append(parts, "drain and evict")
	case orders.Drain:
		parts = append(parts, "drain")
	case !orders.Hold:
		return "none"
	}
	if orders.Annotation != "" {
		parts = append(parts, "the Node has ebbd/order="+orders.Annotation)
	}
	return strings.Join(parts, "; ")
}
