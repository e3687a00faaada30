// Package metrics serves the status to Prometheus. Every label comes from a fixed set, or names a disk or a namespace.
package metrics

import (
	"errors"
	"io"
	"net"
	"net/http"
	"slices"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/ebbd/ebbd/daemon/control"
	"github.com/ebbd/ebbd/daemon/health"
	"github.com/ebbd/ebbd/daemon/runqueue"
	"github.com/ebbd/ebbd/policy"
)

// Serve listens on the address until the result is closed.
func Serve(address string, status func() (control.Status, error)) (io.Closer, error) {
	listener, err := net.Listen("tcp", address)
	if err != nil {
		return nil, err
	}
	mux := http.NewServeMux()
	mux.Handle("GET /metrics", promhttp.HandlerFor(NewRegistry(status), promhttp.HandlerOpts{MaxRequestsInFlight: 4, DisableCompression: true}))
	server := &http.Server{
		Handler:        mux,
		ReadTimeout:    5 * time.Second,
		WriteTimeout:   10 * time.Second,
		IdleTimeout:    2 * time.Minute,
		MaxHeaderBytes: 16 << 10,
	}
	go server.Serve(listener) //nolint:errcheck // it ends when it is closed
	return closer{server: server, listener: listener}, nil
}

// closer frees the port at once, even if the server has not begun to use it.
type closer struct {
	server   *http.Server
	listener net.Listener
}

func (c closer) Close() error { return errors.Join(c.server.Close(), c.listener.Close()) }

// NewRegistry returns ebbd's metrics and those of its process.
func NewRegistry(status func() (control.Status, error)) *prometheus.Registry {
	registry := prometheus.NewRegistry()
	registry.MustRegister(collector(status), collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	return registry
}

type collector func() (control.Status, error)

func (collector) Describe(chan<- *prometheus.Desc) {}

func (status collector) Collect(metrics chan<- prometheus.Metric) {
	s, err := status()
	if err != nil {
		metrics <- prometheus.NewInvalidMetric(prometheus.NewInvalidDesc(err), err)
		return
	}
	out := output(metrics)
	out.daemon(s)
	out.cpu(s)
	out.memory(s)
	out.disks(s)
	out.network(s)
	out.savings(s.Savings)
	out.ends(s.Evictions)
	out.counts(s)
}

func (out output) daemon(s control.Status) {
	out.gauge("build_info", "Always 1.", 1, "version", s.Version)
	out.gauge("enforcing", "1 in enforce mode, 0 while ebbd only observes.", flag(s.Mode == "enforce"))
	out.gauge("last_tick_timestamp_seconds", "When the loop last read the node.", float64(s.Ticked.UnixMilli())/1e3)
	out.gauge("hold", "1 while batch is on hold.", flag(s.Orders.Hold))
	out.gauge("drain", "1 while the node is being drained of batch.", flag(s.Orders.Drain))
	for _, kind := range health.Catalogue {
		active := slices.ContainsFunc(s.Problems, func(p health.Problem) bool { return p.Code == kind.Code })
		out.gauge("problem", "1 while the problem lasts.", flag(active), "code", string(kind.Code), "severity", string(kind.Severity))
	}
	for _, kind := range []policy.Kind{policy.KindService, policy.KindBatch, policy.KindBestEffort, policy.KindCritical} {
		out.gauge("pods", "Pods by kind.", float64(s.Pods[kind]), "kind", string(kind))
	}
	out.gauge("units", "Batch units.", float64(s.Units))
}

func (out output) cpu(s control.Status) {
	out.gauge("node_cpu_cores", "Online CPUs.", cores(s.CPU.Node))
	for class, use := range map[string]policy.Millicores{"services": s.CPU.Use.Services, "host": s.CPU.Use.Host, "batch": s.CPU.Use.Batch} {
		out.gauge("cpu_used_cores", "CPU in use.", cores(use), "class", class)
	}
	out.gauge("batch_budget_cores", "CPU that batch may use.", cores(s.CPU.Budget))
	out.gauge("batch_floor_cores", "CPU that batch always keeps.", cores(s.CPU.Floor))
	for _, bound := range []policy.Bound{policy.BoundNothing, policy.BoundBudget, policy.BoundPlacement, policy.BoundDemand, policy.BoundWait, policy.BoundHold} {
		out.gauge("batch_bound", "1 for what bounds the budget.", flag(s.CPU.Bound == bound), "bound", string(bound))
	}
	out.gauge("batch_starved", "1 while batch pods get a small part of the CPU that they request.", flag(s.CPU.Starved))
	out.gauge("cpu_idle_flag", "1 while batch's threads get SCHED_IDLE.", flag(s.CPU.Idle))
	out.gauge("host_weight_factor", "By how much system.slice's CPU weight is raised; 1 for not at all.", float64(s.CPU.HostFactor))
	out.histogram("service_wait_seconds", "Waits of services for a CPU that batch held.", s.Wait.Histogram)
}

func (out output) memory(s control.Status) {
	out.gauge("memory_headroom_bytes", "Memory that services can take before anything they use is lost.", float64(s.Memory.Headroom))
	out.gauge("memory_reserve_bytes", "Headroom that ebbd keeps.", float64(s.Memory.Reserve))
	out.gauge("batch_memory_bytes", "Memory that batch pods hold, besides page cache.", float64(s.Memory.Batch.Held()))
	out.gauge("advertising", "1 while it is for ebbd to offer the Node's room.", flag(s.Capacity.Advertising))
	figures := map[string]*policy.Amounts{"idle": s.Capacity.Idle, "claimed": &s.Capacity.Claimed, "advertised": s.Capacity.Advertised}
	for figure, amounts := range figures {
		if amounts != nil {
			out.gauge("capacity_cpu_cores", "Room for batch.", cores(amounts.CPU), "figure", figure)
			out.gauge("capacity_memory_bytes", "Room for batch.", float64(amounts.Memory), "figure", figure)
		}
	}
}

func (out output) disks(s control.Status) {
	for _, disk := range s.Disks.Devices {
		labels := []string{"disk", disk.Name, "device", string(disk.Device)}
		out.gauge("disk_batch_bytes_per_second", "What batch reads and writes.", float64(disk.Batch.Bytes), labels...)
		out.gauge("disk_batch_operations_per_second", "What batch reads and writes.", float64(disk.Batch.Operations), labels...)
		if disk.Bound != policy.BoundNothing {
			out.gauge("disk_cap_bytes_per_second", "What batch may read and write, while it is capped.", float64(disk.Cap.Bytes), labels...)
			out.gauge("disk_cap_operations_per_second", "What batch may read and write, while it is capped.", float64(disk.Cap.Operations), labels...)
		}
		out.counter("disk_service_requests_total", "Requests that services waited for.", uint64(disk.Services.Requests), labels...)
		out.total("disk_service_wait_seconds_total", "Services' waits for those.", disk.Services.Waited.Seconds(), labels...)
		out.total("disk_service_late_seconds_total", "The parts of those waits beyond disk.tolerated_wait.", disk.Services.Late.Seconds(), labels...)
	}
}

func (out output) network(s control.Status) {
	if !s.Network.Measured {
		return
	}
	out.gauge("network_bandwidth_bytes_per_second", "The link's rate in each direction; 0 if it is not known.", bytesPerSecond(s.Network.Bandwidth))
	for i, direction := range s.Network.Directions() {
		labels := []string{"direction", policy.DirectionNames[i]}
		if direction.Bound != policy.BoundNothing {
			out.gauge("network_cap_bytes_per_second", "What batch may move, while it is capped.", bytesPerSecond(direction.Cap), labels...)
		}
		out.gauge("network_service_bytes_per_second", "What services and the host move.", bytesPerSecond(direction.Services), labels...)
		out.counter("network_batch_bytes_total", "What batch has exchanged with other machines.", uint64(direction.BatchBytes), labels...)
		out.counter("network_dropped_packets_total", "Batch's packets that were dropped to keep it to its cap.", uint64(direction.DroppedPackets), labels...)
	}
}

func (out output) savings(s control.Savings) {
	usage := func(prefix, help string, usage control.Usage, labelPairs ...string) {
		out.total(prefix+"_cpu_seconds_total", help, usage.CPUSeconds, labelPairs...)
		out.total(prefix+"_memory_byte_seconds_total", help, usage.MemoryByteSeconds, labelPairs...)
	}
	usage("batch", "What batch pods and units have used.", s.Batch)
	usage("idle", "The room that there has been for batch, used or not.", s.Idle)
	for name, part := range s.Namespaces {
		usage("namespace", "What one namespace's batch pods have used.", part, "namespace", name)
	}
	for _, held := range s.HeldBack {
		out.total("held_back_seconds_total", "Time in which ebbd held some workload back.", held.Time.Seconds(),
			"resource", string(held.Resource), "cause", string(held.Cause))
	}
}

func (out output) ends(e control.Evictions) {
	out.counter("evictions_total", "Eviction requests.", e.Accepted, "result", "accepted")
	out.counter("evictions_total", "Eviction requests.", e.Refused, "result", "refused")
	counts := map[string]uint64{"memory": e.ForMemory, "starvation": e.ForStarvation, "drain": e.ForDrain, "bound": e.KilledAtBound, "limit": e.KilledAtLimit}
	for cause, count := range counts {
		out.counter("ends_total", "Evictions, stops of units, and the kernel's kills at a memory bound or limit of ebbd's.", count, "cause", cause)
	}
}

func (out output) counts(s control.Status) {
	out.counter("cgroup_writes_total", "Writes to cgroup files.", s.Counters.Writes)
	out.counter("cgroup_repairs_total", "Writes that undid another writer's change.", s.Counters.Repairs)
	out.counter("cgroup_errors_total", "Failed attempts to write a cgroup file.", s.Counters.Errors)
	out.gauge("inotify_watches", "Watches held.", float64(s.Counters.Watches))
}

type output chan<- prometheus.Metric

func describe(name, help string, labelPairs []string) *prometheus.Desc {
	labels := prometheus.Labels{}
	for pair := range slices.Chunk(labelPairs, 2) {
		labels[pair[0]] = pair[1]
	}
	return prometheus.NewDesc("ebbd_"+name, help, nil, labels)
}

func (out output) gauge(name, help string, value float64, labelPairs ...string) {
	out <- prometheus.MustNewConstMetric(describe(name, help, labelPairs), prometheus.GaugeValue, value)
}

func (out output) total(name, help string, value float64, labelPairs ...string) {
	out <- prometheus.MustNewConstMetric(describe(name, help, labelPairs), prometheus.CounterValue, value)
}

func (out output) counter(name, help string, count uint64, labelPairs ...string) {
	out.total(name, help, float64(count), labelPairs...)
}

func (out output) histogram(name, help string, waits runqueue.Histogram) {
	buckets := map[float64]uint64{}
	var below uint64
	for i := range len(waits.Buckets) - 1 {
		below += waits.Buckets[i]
		buckets[(runqueue.FirstBucket << i).Seconds()] = below
	}
	out <- prometheus.MustNewConstHistogram(describe(name, help, nil), waits.Count(), waits.Total.Seconds(), buckets)
}

func cores(m policy.Millicores) float64 { return float64(m) / float64(policy.OneCPU) }

func bytesPerSecond(rate policy.BitRate) float64 { return float64(rate) / 8 }

func flag(set bool) float64 {
	if set {
		return 1
	}
	return 0
}
