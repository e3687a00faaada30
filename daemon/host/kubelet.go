package host

import (
	"cmp"
	"errors"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"github.com/ebbd/ebbd/daemon/config"
	"github.com/ebbd/ebbd/daemon/kube"
	"github.com/ebbd/ebbd/policy"
	"github.com/ebbd/ebbd/topology"
)

// Kubelet is what kubelet's flags and configuration say.
type Kubelet struct {
	Endpoints  kube.Endpoints `yaml:"-"`
	Checkpoint string         `yaml:"-"` // the CPU manager's
	Logs       Logs           `yaml:"-"`
	// Expected says that there is some sign of a kubelet: a process, a kubeconfig, or a setting of ebbd's.
	Expected bool `yaml:"-"`

	// ConfigErr says why the files could not be read. Their last good reading then stands in, if there was one.
	ConfigErr error    `yaml:"-"`
	lastGood  *Kubelet // without the flags

	Address               string            `yaml:"address"`
	Port                  string            `yaml:"port"`
	ReadOnlyPort          string            `yaml:"readOnlyPort"`
	TLSCertFile           string            `yaml:"tlsCertFile"`
	PodLogsDir            string            `yaml:"podLogsDir"`
	KubeReserved          kube.ResourceList `yaml:"kubeReserved"`
	SystemReserved        kube.ResourceList `yaml:"systemReserved"`
	ReservedSystemCPUs    string            `yaml:"reservedSystemCPUs"`
	EvictionHard          map[string]string `yaml:"evictionHard"`
	EvictionSoft          map[string]string `yaml:"evictionSoft"`
	CPUManagerOptions     map[string]string `yaml:"cpuManagerPolicyOptions"`
	TopologyManagerPolicy string            `yaml:"topologyManagerPolicy"`
	TopologyManagerScope  string            `yaml:"topologyManagerScope"`
	CPUCFSQuota           string            `yaml:"cpuCFSQuota"` // "true", "false", or "" if it is not set
	CPUCFSQuotaPeriod     string            `yaml:"cpuCFSQuotaPeriod"`
}

// distributions lists where kubelet's files are when its command line cannot be read.
var distributions = []struct{ kubeconfig, config, configDir string }{
	{ // kubeadm, kind
		kubeconfig: "/etc/kubernetes/kubelet.conf",
		config:     "/var/lib/kubelet/config.yaml",
	},
	{ // k3s
		kubeconfig: "/var/lib/rancher/k3s/agent/kubelet.kubeconfig",
		configDir:  "/var/lib/rancher/k3s/agent/etc/kubelet.conf.d",
	},
	{ // rke2
		kubeconfig: "/var/lib/rancher/rke2/agent/kubelet.kubeconfig",
		configDir:  "/var/lib/rancher/rke2/agent/etc/kubelet.conf.d",
	},
	{ // EKS; GKE and AKS share the kubeconfig's path
		kubeconfig: "/var/lib/kubelet/kubeconfig",
		config:     "/etc/kubernetes/kubelet/config.json",
		configDir:  "/etc/kubernetes/kubelet/config.json.d",
	},
}

// FindKubelet works out kubelet's settings from its command line, which may be nil, and from ebbd's configuration.
// root is put before the distributions' usual paths.
func FindKubelet(root string, args []string, settings *config.Config) Kubelet {
	var k Kubelet
	k.Refresh(root, args, settings)
	return k
}

// Refresh is FindKubelet for one that has been found before.
func (k *Kubelet) Refresh(root string, args []string, settings *config.Config) {
	flags := parseFlags(args)
	if len(args) == 0 {
		flags = usualFlags(root)
	}
	files, err := readConfig(flags.config, flags.configDir)
	lastGood := k.lastGood
	if err == nil {
		lastGood = &files
	}
	*k = *cmp.Or(lastGood, &files)
	k.lastGood = lastGood
	k.ConfigErr = err
	k.applyFlags(flags)

	k.Logs = Logs{
		Links: filepath.Join(settings.Node.LogDir, "containers"),
		Pods:  cmp.Or(k.PodLogsDir, filepath.Join(settings.Node.LogDir, "pods")),
	}
	rootDir := cmp.Or(settings.Node.KubeletDir, flags.rootDir, "/var/lib/kubelet")
	k.Checkpoint = filepath.Join(rootDir, "cpu_manager_state")
	k.Endpoints = k.endpoints(flags, settings.Kubernetes)
	k.Expected = len(args) > 0 || k.Endpoints.Kubeconfig != "" || settings.NamesKubelet()
}

// usualFlags stands in for the command line, going by the first distribution whose kubeconfig exists.
func usualFlags(root string) kubeletFlags {
	for _, usual := range distributions {
		if _, err := os.Stat(root + usual.kubeconfig); err != nil {
			continue
		}
		return kubeletFlags{
			kubeconfig: root + usual.kubeconfig,
			config:     unlessAbsent(root, usual.config),
			configDir:  unlessAbsent(root, usual.configDir),
		}
	}
	return kubeletFlags{}
}

// unlessAbsent is for a path that is only a guess, and so may be missing without fault.
func unlessAbsent(root, path string) string {
	if _, err := os.Stat(root + path); path == "" || errors.Is(err, fs.ErrNotExist) {
		return ""
	}
	return root + path
}

func (k *Kubelet) endpoints(flags kubeletFlags, given config.Kubernetes) kube.Endpoints {
	kubeconfig := cmp.Or(given.Kubeconfig, flags.kubeconfig)
	if given.Kubeconfig == "none" {
		kubeconfig = ""
	}
	hostname, _ := os.Hostname() // only the last resort for the node's name
	selfSigned := cmp.Or(flags.certDir, "/var/lib/kubelet/pki") + "/kubelet.crt"
	return kube.Endpoints{
		Kubeconfig:         kubeconfig,
		NodeName:           given.NodeName,
		Hostname:           strings.ToLower(cmp.Or(flags.hostnameOverride, hostname)),
		KubeletURL:         cmp.Or(given.KubeletURL, k.url(kubeconfig == "")),
		KubeletCertificate: cmp.Or(given.KubeletCertificate, k.TLSCertFile, selfSigned),
	}
}

func (k *Kubelet) url(standalone bool) string {
	address := k.Address
	if address == "" || net.ParseIP(address).IsUnspecified() {
		address = "127.0.0.1"
	}
	// A standalone kubelet gives ebbd no identity, so its open port is the one to use if it has one.
	if standalone && k.ReadOnlyPort != "" && k.ReadOnlyPort != "0" {
		return "http://" + net.JoinHostPort(address, k.ReadOnlyPort)
	}
	return "https://" + net.JoinHostPort(address, cmp.Or(k.Port, "10250"))
}

// Traits returns what pods' plans have to know of kubelet. The Node, which names its release, may be nil.
func (k *Kubelet) Traits(node *kube.Node) policy.Kubelet {
	minor := 0
	if node != nil {
		minor = node.KubeletMinor()
	}
	period, _ := time.ParseDuration(k.CPUCFSQuotaPeriod) // zero if it is not set
	return policy.Kubelet{ReadsBack: policy.ReadsBackIn(minor), NoQuotas: k.CPUCFSQuota == "false", QuotaPeriod: period}
}

// Reserved returns what kubelet keeps back for itself and the system.
func (k *Kubelet) Reserved() policy.Amounts {
	forKubernetes, _ := k.KubeReserved.Native() // kubelet has checked both
	forSystem, _ := k.SystemReserved.Native()
	reserved := forKubernetes.Plus(forSystem)
	if cpus := k.ReservedCPUs(); !cpus.IsZero() {
		reserved.CPU = policy.MillicoresOf(cpus)
	}
	return reserved
}

// ReservedCPUs returns the CPUs that kubelet is told by number to keep for the system.
func (k *Kubelet) ReservedCPUs() topology.CPUSet {
	cpus, _ := topology.ParseCPUSet(k.ReservedSystemCPUs) // a bad list is in ConfigErr
	return cpus
}

// MemoryThreshold returns the available memory below which kubelet starts to evict.
func (k *Kubelet) MemoryThreshold(total policy.Bytes) policy.Bytes {
	threshold := 100 * policy.MiB // kubelet's default
	for _, text := range []string{k.EvictionHard["memory.available"], k.EvictionSoft["memory.available"]} {
		threshold = max(threshold, min(parseThreshold(text, total), total))
	}
	return threshold
}

// parseThreshold reads a quantity or a percentage. It returns 0 for one that is absent or off.
func parseThreshold(text string, total policy.Bytes) policy.Bytes {
	number, isPercent := strings.CutSuffix(text, "%")
	if !isPercent {
		bytes, _ := kube.Quantity(text).Value() // kubelet has checked it
		return policy.Bytes(bytes)
	}
	percent, err := strconv.ParseFloat(number, 64)
	if err != nil || percent >= 100 { // kubelet takes 100% to mean off
		return 0
	}
	return policy.Bytes(float64(total) * percent / 100)
}
