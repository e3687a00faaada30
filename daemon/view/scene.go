// Package view makes what the verbs and the metrics show out of the last snapshot and plan.
package view

import (
	"time"

	"github.com/ebbd/ebbd/cgroupfs"
	"github.com/ebbd/ebbd/daemon/config"
	"github.com/ebbd/ebbd/daemon/control"
	"github.com/ebbd/ebbd/daemon/health"
	"github.com/ebbd/ebbd/daemon/kube"
	"github.com/ebbd/ebbd/daemon/sense"
	"github.com/ebbd/ebbd/policy"
	"github.com/ebbd/ebbd/topology"
)

// Scene is what the daemon knows at one moment. Nothing in it is changed later, so any goroutine may read it.
type Scene struct {
	Version, Mode   string
	Started, Ticked time.Time
	Config          *config.Config
	Machine         *topology.Machine
	Problems        []health.Problem
	Orders          control.Orders
	PodSource       kube.Source
	ExpectsPods     bool
	Evicting        bool
	Evictions       control.Evictions
	Savings         control.Savings
	Capacity        control.Capacity
	CapacityReasons policy.Reasons
	History         []sense.Second
	Decisions       Decisions

	Tree
}

// Tree is the part of a scene that comes from the cgroups.
type Tree struct {
	Cgroups    string              // empty while they have not been found
	Counts     map[policy.Kind]int // of pods
	Units      int
	Counters   cgroupfs.Counters
	Layout     sense.Layout
	Snapshot   policy.Snapshot
	Plan       policy.Plan
	Starvation policy.StarvationPlan
	Wait       control.Wait
	ShortAt    time.Duration // when evictions were last needed
	Claims     policy.Claims

	NoPods     bool
	V2         bool
	DiskSource string
	DiskLacks  string
	Link       sense.Link
}
