// Package units asks systemd to start and stop batch units. systemd decides whether the caller may.
package units

import (
	"context"
	"fmt"
	"os"
	"path"
	"syscall"
	"time"

	systemd "github.com/coreos/go-systemd/v22/dbus"
	"github.com/godbus/dbus/v5"

	"github.com/ebbd/ebbd/policy"
)

// patience outlasts a reload of a busy systemd.
const patience = 30 * time.Second

// Systemd is the host's. It connects for each call, since calls are rare and a restart of the bus would end a connection.
type Systemd struct{}

func call(ctx context.Context, act func(context.Context, *systemd.Conn) error) error {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	connection, err := systemd.NewWithContext(ctx)
	if err != nil {
		return fmt.Errorf("connect to systemd: %w", err)
	}
	defer connection.Close()
	return act(ctx, connection)
}

// Stop does what `systemctl stop --no-block` does, so the unit is not restarted.
func (Systemd) Stop(ctx context.Context, unit string) error {
	// A service that requires the unit must run on. But that is also how a slice's stop reaches the units in it.
	mode := "ignore-requirements"
	if path.Ext(unit) == ".slice" {
		mode = "replace"
	}
	return call(ctx, func(ctx context.Context, connection *systemd.Conn) error {
		_, err := connection.StopUnitContext(ctx, unit, mode, nil)
		return err
	})
}

// Kill kills all of a unit's processes.
func (Systemd) Kill(ctx context.Context, unit string) error {
	return call(ctx, func(ctx context.Context, connection *systemd.Conn) error {
		return connection.KillUnitWithTarget(ctx, unit, systemd.All, int32(syscall.SIGKILL))
	})
}

// Enter moves this process into a new scope in batch.slice. A limit of zero is none.
func (Systemd) Enter(ctx context.Context, scope, description string, limits policy.Amounts) error {
	property := func(name string, value any) systemd.Property {
		return systemd.Property{Name: name, Value: dbus.MakeVariant(value)}
	}
	properties := []systemd.Property{
		systemd.PropDescription(description),
		systemd.PropSlice(policy.BatchSlice),
		systemd.PropPids(uint32(os.Getpid())),
		property("CollectMode", "inactive-or-failed"), // the caller hears of a failure, so the host need not
	}
	if limits.CPU != 0 {
		properties = append(properties, property("CPUQuotaPerSecUSec", uint64(limits.CPU.Over(time.Second).Microseconds())))
	}
	if limits.Memory != 0 {
		properties = append(properties, property("MemoryMax", uint64(limits.Memory)))
	}
	return call(ctx, func(ctx context.Context, connection *systemd.Conn) error {
		done := make(chan string, 1)
		if _, err := connection.StartTransientUnitContext(ctx, scope, "fail", properties, done); err != nil {
			return err
		}
		select {
		case result := <-done:
			if result != "done" {
				return fmt.Errorf("the start of %s ended with %q", scope, result)
			}
			return nil
		case <-ctx.Done():
			return ctx.Err()
		}
	})
}
