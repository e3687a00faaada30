package topology

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
)

// Assignments is what kubelet's CPU manager has handed out.
type Assignments struct {
	Static    bool
	Shared    CPUSet            // empty unless Static
	Exclusive CPUSet            // the union of ByPod
	ByPod     map[string]CPUSet // by pod UID
}

// ReadAssignments reads kubelet's cpu_manager_state. An absent file means that nothing is handed out.
func ReadAssignments(path string) (Assignments, error) {
	text, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return Assignments{}, nil
	}
	if err != nil {
		return Assignments{}, err
	}
	state, err := parseCheckpoint(text)
	if err != nil {
		return Assignments{}, fmt.Errorf("%s: %w", path, err)
	}
	assigned := Assignments{Static: state.PolicyName == "static", ByPod: map[string]CPUSet{}}
	for uid, pod := range state.PodEntries {
		assigned.ByPod[uid] = pod.CPUSet
	}
	for uid, containers := range state.Entries {
		for _, cpus := range containers {
			assigned.ByPod[uid] = assigned.ByPod[uid].Union(cpus)
		}
	}
	for _, cpus := range assigned.ByPod {
		assigned.Exclusive = assigned.Exclusive.Union(cpus)
	}
	// A CPU can briefly be listed as both.
	assigned.Shared = state.DefaultCPUSet.Minus(assigned.Exclusive)
	return assigned, nil
}

// checkpoint is what ebbd reads of the file.
type checkpoint struct {
	PolicyName    string
	DefaultCPUSet *CPUSet
	Entries       map[string]map[string]CPUSet       // by pod UID and container
	PodEntries    map[string]struct{ CPUSet CPUSet } // for pods that get CPUs as a whole
}

// parseCheckpoint refuses a form that it does not know, which would otherwise read as nothing handed out.
func parseCheckpoint(text []byte) (checkpoint, error) {
	// Newer kubelets keep the fields in a string of JSON. Those beside it are only a copy for older ones.
	var wrapper struct{ Data string }
	if err := json.Unmarshal(text, &wrapper); err != nil {
		return checkpoint{}, err
	}
	if wrapper.Data != "" {
		text = []byte(wrapper.Data)
	}
	var state checkpoint
	if err := json.Unmarshal(text, &state); err != nil {
		return checkpoint{}, err
	}
	if state.PolicyName != "none" && state.PolicyName != "static" {
		return checkpoint{}, fmt.Errorf("unknown form: policyName is %q", state.PolicyName)
	}
	if state.DefaultCPUSet == nil {
		return checkpoint{}, errors.New("unknown form: there is no defaultCpuSet")
	}
	for uid, pod := range state.PodEntries {
		if pod.CPUSet.IsZero() {
			return checkpoint{}, fmt.Errorf("unknown form: pod %s has no cpuSet", uid)
		}
	}
	return state, nil
}
