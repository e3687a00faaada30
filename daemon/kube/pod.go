package kube

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/ebbd/ebbd/daemon/config"
	"github.com/ebbd/ebbd/policy"
	"github.com/ebbd/ebbd/topology"
)

// podObject leaves out the rest of the spec, whose environment can hold secrets.
type podObject struct {
	Object
	Spec struct {
		Priority       int32                `json:"priority"`
		InitContainers array[containerSpec] `json:"initContainers"`
		Containers     array[containerSpec] `json:"containers"`
		Overhead       ResourceList         `json:"overhead"`
		Resources      requirements         `json:"resources"`
	} `json:"spec"`
	Status podStatus `json:"status"`
}

type containerSpec struct {
	Name          string       `json:"name"`
	RestartPolicy string       `json:"restartPolicy"`
	Resources     requirements `json:"resources"`
}

type requirements struct {
	Requests ResourceList `json:"requests"`
	Limits   ResourceList `json:"limits"`
}

// These bound what one pod can make ebbd hold.
const (
	maxContainers = 256
	maxNUMANodes  = 64
)

const batchLabel = "ebbd/batch"

var koordinatorClasses = []string{"LSE", "LSR", "LS", "BE", "SYSTEM"}

// podReader keeps the first thing that is wrong with a pod, and reads the rest.
type podReader struct {
	*podObject
	batch config.Batch
}

func (r podReader) note(what string, err error) {
	if err != nil && r.Fault == nil {
		r.Fault = fmt.Errorf("%s: %w", what, err)
	}
}

// toPod keeps what policy needs.
func (o *podObject) toPod(batch config.Batch, source Source, known knownPods) *policy.Pod {
	meta := &o.Metadata
	pod := &policy.Pod{
		UID:           meta.UID,
		Namespace:     meta.Namespace,
		Name:          meta.Name,
		Priority:      o.Spec.Priority,
		Labelled:      meta.Labels[batchLabel] == "true",
		Marker:        max(marker(batch.Labels, meta.Labels), marker(batch.Annotations, meta.Annotations)),
		PriorityClass: meta.Labels["koordinator.sh/priority-class"],
		Running:       o.Status.Phase == "Running",
		ReadBack:      o.Status.Resources != nil,
		Finished:      o.Status.Phase == "Succeeded" || o.Status.Phase == "Failed",
		Terminating:   meta.DeletionTimestamp != "",
		Addresses:     o.Status.addresses(),
		Waiting:       o.Status.waiting(),
	}
	if class := meta.Labels["koordinator.sh/qosClass"]; slices.Contains(koordinatorClasses, class) {
		pod.Class = class
	}
	for _, owner := range meta.OwnerReferences {
		if owner.Kind == "DaemonSet" {
			pod.DaemonSet = true
		}
	}
	if staticUID, isMirror := meta.Annotations["kubernetes.io/config.mirror"]; isMirror {
		pod.UID = staticUID
		pod.Mirror = true
		pod.Static = true
	} else if source == FromKubelet {
		// Kubelet overwrites config.source, so only there can it be trusted.
		origin := meta.Annotations["kubernetes.io/config.source"]
		pod.Static = origin != "" && origin != "api"
	}

	r := podReader{podObject: o, batch: batch}
	r.readEvictionPolicy(pod)
	r.readPin(pod)
	r.readBurst(pod)
	r.readContainers(pod, known[meta.UID])
	if o.Fault != nil {
		pod.Fault = o.Fault.Error()
	}
	return pod
}

func marker(markers []string, values map[string]string) policy.Marker {
	found := policy.Unmarked
	for _, each := range markers {
		key, want, _ := strings.Cut(each, "=")
		value, has := values[key]
		if !has {
			continue
		}
		if value == want {
			return policy.MarkedBatch
		}
		found = policy.MarkedOther
	}
	return found
}

// annotation reports whether the pod has the annotation at all.
func (r podReader) annotation(key string, into any) bool {
	text, has := r.Metadata.Annotations[key]
	if has {
		r.note("annotation "+key, json.Unmarshal([]byte(text), into))
	}
	return has
}

// readEvictionPolicy follows Koordinator, where an unreadable list allows no evictor.
func (r podReader) readEvictionPolicy(pod *policy.Pod) {
	var allowed []string
	hasPolicy := r.annotation("koordinator.sh/eviction-policy", &allowed)
	pod.RefusesEviction = hasPolicy && !slices.Contains(allowed, "BEMemoryEvict")
	pod.RefusesCPUEviction = hasPolicy && !slices.Contains(allowed, "BECPUEvict")
}

func (r podReader) readBurst(pod *policy.Pod) {
	const key = "koordinator.sh/cpuBurst"
	var given KoordinatorBurst
	r.annotation(key, &given)
	var err error
	pod.Burst, err = given.Ask()
	r.note("annotation "+key, err)
}

func (r podReader) readPin(pod *policy.Pod) {
	var status struct {
		CPUSet            topology.CPUSet
		NUMANodeResources []struct {
			Node      int
			Resources ResourceList
		}
	}
	r.annotation("scheduling.koordinator.sh/resource-status", &status)
	pod.Pin = status.CPUSet
	for _, numa := range status.NUMANodeResources[:min(len(status.NUMANodeResources), maxNUMANodes)] {
		if numa.Resources["cpu"] != "" || numa.Resources[KoordinatorCPU] != "" {
			pod.NUMANodes = append(pod.NUMANodes, numa.Node)
		}
	}
}

func (r podReader) readContainers(pod, earlier *policy.Pod) {
	specs := slices.Concat(r.Spec.InitContainers, r.Spec.Containers)
	var annotated struct{ Containers map[string]requirements }
	r.annotation("node.koordinator.sh/extended-resource-spec", &annotated)
	statuses := r.Status.byContainer()

	var claims, koordinatorClaims policy.Pod
	for i, spec := range specs {
		_, id, _ := strings.Cut(statuses[spec.Name].ContainerID, "://")
		c := policy.Container{Name: spec.Name, ID: id}
		if i < len(r.Spec.InitContainers) {
			c.Role = policy.Init
			if spec.RestartPolicy == "Always" {
				c.Role = policy.Sidecar
			}
		}
		c.Native = r.resources(spec.Resources, ResourceList.Native)
		c.SpecCPULimit = c.Native.Limit.CPU
		c.Batch = r.resources(spec.Resources, r.batchAmounts)
		if c.Batch == (policy.Resources{}) {
			c.Batch = r.resources(annotated.Containers[spec.Name], ResourceList.Koordinator)
		}
		pod.Containers = append(pod.Containers, c)

		claim := policy.Container{Role: c.Role, Batch: r.resources(spec.Resources, ResourceList.Batch)}
		claims.Containers = append(claims.Containers, claim)
		claim.Batch = r.resources(spec.Resources, ResourceList.Koordinator)
		koordinatorClaims.Containers = append(koordinatorClaims.Containers, claim)
	}
	pod.Claim = claims.Request()
	pod.KoordinatorClaim = koordinatorClaims.Request()
	if pod.Labelled || pod.Claim != (policy.Amounts{}) {
		r.readLimits(pod)
	}
	pod.PodLevel = r.resources(r.Spec.Resources, ResourceList.Native)
	pod.SpecCPULimit = pod.PodLevel.Limit.CPU
	pod.Overhead = r.resources(requirements{Requests: r.Spec.Overhead}, ResourceList.Native).Request
	r.readAllocation(pod, earlier, statuses)
	if len(pod.Containers) > maxContainers {
		err := fmt.Errorf("%d are more than %d, so the pod is limited as a whole", len(pod.Containers), maxContainers)
		r.note("containers", err)
		pod.Fold()
	}
}

func (r podReader) resources(given requirements, amounts func(ResourceList) (policy.Amounts, error)) policy.Resources {
	request, err := amounts(given.Requests)
	r.note("request", err)
	limit, err := amounts(given.Limits)
	r.note("limit", err)
	return policy.Resources{Request: request, Limit: limit}
}

func (r podReader) batchAmounts(given ResourceList) (policy.Amounts, error) {
	return given.amounts(resourceNames{
		millicores: append([]string{BatchCPU, KoordinatorCPU}, r.batch.MillicoreResources...),
		cores:      r.batch.CoreResources,
		memory:     append([]string{BatchMemory, KoordinatorMemory}, r.batch.MemoryResources...),
	})
}
