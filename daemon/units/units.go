// Package units asks systemd to start and stop batch units. systemd decides whether the caller may.
package units

import (
	"context"
	"fmt"
	"os"
	"path"
	"slices"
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

// Stop does what `systemctl stop --no-block` does, so the unit is not restarted. No unit outside it stops with it.
func (Systemd) Stop(ctx context.Context, unit string) error {
	return call(ctx, func(ctx context.Context, connection *systemd.Conn) error {
		all, err := withMembers(ctx, connection, unit)
		if err != nil {
			return err
		}
		if err := checkNoneBound(ctx, connection, all); err != nil {
			return err
		}
		for _, each := range all {
			// In this mode a service that requires the unit runs on, and a slice's stop does not reach its members.
			if _, err := connection.StopUnitContext(ctx, each, "ignore-requirements", nil); err != nil {
				return err
			}
		}
		return nil
	})
}

// withMembers lists what runs inside a unit, which only a slice has, and then the unit itself.
func withMembers(ctx context.Context, connection *systemd.Conn, unit string) (all []string, err error) {
	if path.Ext(unit) != ".slice" {
		return []string{unit}, nil
	}
	// Each member requires its slice, but so can others.
	dependents, err := activeDependents(ctx, connection, unit, "RequiredBy")
	if err != nil {
		return nil, err
	}
	for _, dependent := range dependents {
		properties, err := connection.GetAllPropertiesContext(ctx, dependent)
		if err != nil {
			return nil, err
		}
		if properties["Slice"] == unit {
			members, err := withMembers(ctx, connection, dependent)
			if err != nil {
				return nil, err
			}
			all = append(all, members...)
		}
	}
	return append(all, unit), nil
}

// checkNoneBound is for BindsTo=, which systemd follows however a unit ends.
func checkNoneBound(ctx context.Context, connection *systemd.Conn, units []string) error {
	for _, unit := range units {
		bound, err := activeDependents(ctx, connection, unit, "BoundBy")
		if err != nil {
			return err
		}
		for _, other := range bound {
			if !slices.Contains(units, other) {
				return fmt.Errorf("%s has BindsTo=%s, and would stop too", other, unit)
			}
		}
	}
	return nil
}

func activeDependents(ctx context.Context, connection *systemd.Conn, unit, relation string) (active []string, err error) {
	property, err := connection.GetUnitPropertyContext(ctx, unit, relation)
	if err != nil {
		return nil, err
	}
	names, _ := property.Value.Value().([]string)
	statuses, err := connection.ListUnitsByNamesContext(ctx, names)
	for _, status := range statuses {
		if status.ActiveState != "inactive" && status.ActiveState != "failed" {
			active = append(active, status.Name)
		}
	}
	return active, err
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
