package kube

import (
	"cmp"
	"errors"
	"fmt"

	"github.com/ebbd/ebbd/policy"
)

// The names of the batch resources. Each batch-cpu counts millicores.
const (
	// These are extended resources, which a ResourceQuota counts and kubelet does not miss once they are removed.
	BatchCPU    = "ebbd/batch-cpu"
	BatchMemory = "ebbd/batch-memory"

	// Kubernetes takes these for its own, because of their prefix.
	KoordinatorCPU    = "kubernetes.io/batch-cpu"
	KoordinatorMemory = "kubernetes.io/batch-memory"
)

// ResourceList maps resource names to amounts.
type ResourceList map[string]Quantity

// Native returns cpu and memory.
func (r ResourceList) Native() (policy.Amounts, error) {
	return r.amounts(resourceNames{cores: []string{"cpu"}, memory: []string{"memory"}})
}

// Batch returns ebbd's batch resources.
func (r ResourceList) Batch() (policy.Amounts, error) {
	return r.amounts(resourceNames{millicores: []string{BatchCPU}, memory: []string{BatchMemory}})
}

// Koordinator returns Koordinator's batch resources.
func (r ResourceList) Koordinator() (policy.Amounts, error) {
	return r.amounts(resourceNames{millicores: []string{KoordinatorCPU}, memory: []string{KoordinatorMemory}})
}

// resourceNames lists the resources that count, by their unit.
type resourceNames struct{ millicores, cores, memory []string }

func (r ResourceList) amounts(names resourceNames) (policy.Amounts, error) {
	millicores, millicoresErr := r.first(names.millicores, Quantity.Value)
	fromCores, coresErr := r.first(names.cores, Quantity.Milli)
	memory, memoryErr := r.first(names.memory, Quantity.Value)
	amounts := policy.Amounts{CPU: policy.Millicores(cmp.Or(millicores, fromCores)), Memory: policy.Bytes(memory)}
	return amounts, errors.Join(millicoresErr, coresErr, memoryErr)
}

// first returns the first value that is not zero, and an error for each that cannot be read.
func (r ResourceList) first(names []string, parse func(Quantity) (int64, error)) (int64, error) {
	var found int64
	var errs []error
	for _, name := range names {
		value, err := parse(r[name])
		if err != nil {
			errs = append(errs, fmt.Errorf("%s: %w", name, err))
		}
		found = cmp.Or(found, value)
	}
	return found, errors.Join(errs...)
}
