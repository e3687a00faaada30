package daemon

import (
	"errors"
	"reflect"
	"time"

	"github.com/ebbd/ebbd/cgroupfs"
	"github.com/ebbd/ebbd/daemon/enforce"
	"github.com/ebbd/ebbd/daemon/sense"
	"github.com/ebbd/ebbd/policy"
)

func (d *Daemon) mode() string {
	if d.enforcing {
		return "enforce"
	}
	return "observe"
}

func (m *managing) configure() {
	d := m.d
	if !reflect.DeepEqual(d.place(), m.place) {
		m.abandon()
		d.stage.configure()
		return
	}
	m.waitMeter.Configure(d.config.CPU.BPF, d.config.CPU.Suppress == policy.SuppressAdaptive)
	m.sensor.ConfigureDisks(sense.DiskSettings{
		Protect:       d.config.Disk.Protect,
		BPF:           d.config.CPU.BPF,
		ToleratedWait: time.Duration(d.config.Disk.ToleratedWait),
	})
	m.network.Configure(sense.NetworkSettings{
		Protect:   d.config.ProtectsNetwork(),
		Bandwidth: policy.BitRate(d.config.Network.Bandwidth),
		Devices:   d.config.Network.Devices,
	})
	m.divideCPUs()
	m.sensor.Outdate()

	switch {
	case !d.enforcing:
		m.observe()
	case m.enforcers == nil:
		m.releasing = nil
		m.burstsLeft = d.config.Koordinator.Enable && (m.tree.RecordDamage() != nil || !m.tree.Suppressing())
		m.enforcers = m.newEnforcers()
		m.table.PlanAll()
	}
}

func (m *managing) newEnforcers() []enforce.Enforcer {
	return []enforce.Enforcer{
		enforce.NewCgroups(m.tree, m.table, m.d.board, m.d.config.Koordinator.Enable),
		enforce.NewPriorities(m.tree, m.table, m.d.board),
	}
}

// observe does away with the enforcers.
func (m *managing) observe() {
	m.releasing = append(m.releasing, m.enforcers...)
	m.enforcers = nil
	_ = m.release() // it is tried again each second
}

// release lets the enforcers that are no longer wanted lift what they applied.
func (m *managing) release() error {
	if len(m.releasing) > 0 && m.d.neighbours.KoordletPID != 0 {
		m.tree.DropQuotas()
		defer m.table.PlanAll() // so that `ebbd pods` still shows what ebbd would set
	}
	var err error
	for _, enforcer := range m.releasing {
		err = errors.Join(err, enforcer.Release())
	}
	if err == nil {
		m.releasing = nil
	}
	return err
}

// abandon is for a tree that is still there, but no longer the one to manage.
func (m *managing) abandon() {
	m.observe()
	if err := m.release(); err != nil {
		m.d.options.Log.Error().Err(err).Msg("suppression could not be lifted in full")
	}
	m.leave()
}

// stopPatience is well inside the unit's TimeoutStopSec.
const stopPatience = 5 * time.Second

// stop waits a little for a limit that is being written.
func (m *managing) stop() error {
	m.mendRecordToStop()
	m.observe()
	timeout := time.After(stopPatience)
	for {
		err := m.release()
		if !errors.Is(err, cgroupfs.ErrStillWriting) {
			return err
		}
		select {
		case function := <-m.d.loop.Posted():
			function()
		case <-timeout:
			return err
		}
		if m.d.stage != m {
			return nil // the tree has gone
		}
	}
}
