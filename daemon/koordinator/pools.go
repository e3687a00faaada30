package koordinator

import (
	"encoding/json"
	"errors"
	"fmt"
	"strconv"

	"github.com/ebbd/ebbd/daemon/kube"
	"github.com/ebbd/ebbd/policy"
	"github.com/ebbd/ebbd/topology"
)

const (
	prefix           = "node.koordinator.sh/"
	reservationKey   = prefix + "reservation"
	systemQoSKey     = prefix + "system-qos-resource"
	normalizationKey = prefix + "cpu-normalization-ratio"
)

// Division is what the Node's annotations and the scheduler's pins make of the CPUs.
type Division struct {
	Pools     policy.Pools
	Forbidden topology.CPUSet // to batch
	Reserved  policy.Amounts
	CPURatio  float64

	reservation reservation
	batchShared topology.CPUSet // as Koordinator defines it, which leaves in the CPUs of LSR pods
}

type reservation struct {
	Resources    kube.ResourceList `json:"resources,omitempty"`
	ReservedCPUs topology.CPUSet   `json:"reservedCPUs,omitzero"`
	ApplyPolicy  string            `json:"applyPolicy,omitempty"`
}

// systemQoS names the CPUs of SYSTEM pods. They are exclusive unless it says otherwise.
type systemQoS struct {
	CPUSet          topology.CPUSet
	CPUSetExclusive *bool
}

// Divide passes over an annotation that it cannot read, and names it in the error.
func (l Layout) Divide() (Division, error) {
	var d Division
	var system systemQoS
	var amountsErr, ratioErr error
	reservationErr := l.readAnnotation(reservationKey, &d.reservation)
	systemErr := l.readAnnotation(systemQoSKey, &system)
	d.Reserved, amountsErr = d.reservation.Resources.Native()
	d.CPURatio, ratioErr = l.readRatio()

	if cpus := d.reservation.ReservedCPUs; cpus.IsZero() {
		d.reservation.ReservedCPUs = lowestCPUs(l.Machine, d.Reserved.CPU)
	} else {
		d.Reserved.CPU = policy.MillicoresOf(cpus)
	}
	d.Forbidden = d.reservation.ReservedCPUs.Union(l.Assigned.Exclusive)
	if system.CPUSetExclusive == nil || *system.CPUSetExclusive {
		d.Forbidden = d.Forbidden.Union(system.CPUSet)
	}
	d.batchShared = l.Machine.Online.Minus(d.Forbidden)
	for _, pod := range l.Pods {
		d.Forbidden = d.Forbidden.Union(pod.PinnedCPUs())
		if pod.Class == "LSE" {
			d.batchShared = d.batchShared.Minus(pod.PinnedCPUs())
		}
	}
	d.Pools = policy.Pools{
		Machine:       l.Machine,
		Shared:        l.Machine.Online.Minus(d.Forbidden),
		System:        system.CPUSet.Intersect(l.Machine.Online),
		KubeletStatic: l.Assigned.Static,
	}
	return d, errors.Join(reservationErr, systemErr, wrap(reservationKey, amountsErr), ratioErr)
}

func (l Layout) readAnnotation(key string, into any) error {
	text := l.Node.Metadata.Annotations[key]
	if text == "" {
		return nil
	}
	return wrap(key, json.Unmarshal([]byte(text), into))
}

// readRatio returns 0 if the Node has no normalization ratio.
func (l Layout) readRatio() (float64, error) {
	text, has := l.Node.Metadata.Annotations[normalizationKey]
	if !has {
		return 0, nil
	}
	ratio, err := strconv.ParseFloat(text, 64)
	inRange := ratio > 0 && ratio <= 100 // false for NaN too
	if err != nil || !inRange {
		return 0, fmt.Errorf("%s: %.20q is not a ratio", normalizationKey, text)
	}
	return ratio, nil
}

// lowestCPUs resolves an amount of CPU to CPUs as kubelet does: whole cores first, from the lowest numbers.
func lowestCPUs(machine *topology.Machine, amount policy.Millicores) topology.CPUSet {
	var ids []int
	for _, threads := range machine.Cores() {
		for _, cpu := range threads {
			if policy.Millicores(len(ids))*policy.OneCPU < amount {
				ids = append(ids, cpu.ID)
			}
		}
	}
	return topology.NewCPUSet(ids...)
}
