package host

import (
	"cmp"
	"io"
	"strings"

	"github.com/spf13/pflag"
)

// kubeletFlags are those of kubelet's flags that ebbd reads.
type kubeletFlags struct {
	kubeconfig       string
	config           string
	configDir        string
	rootDir          string
	certDir          string
	hostnameOverride string

	// These override the configuration file.
	address        string
	port           string
	readOnlyPort   string
	tlsCertFile    string
	reservedCPUs   string
	topologyPolicy string
	topologyScope  string
	cfsQuota       string
	cfsQuotaPeriod string

	// So do these, which are maps and add to themselves when they are repeated.
	kubeReserved      []string
	systemReserved    []string
	evictionHard      []string
	evictionSoft      []string
	cpuManagerOptions []string
}

// parseFlags passes over the flags that it does not know. pflag takes the word after one for its value unless that
// begins with a dash, which suits booleans too, because kubelet has no positional arguments.
func parseFlags(args []string) kubeletFlags {
	set := pflag.NewFlagSet("kubelet", pflag.ContinueOnError)
	set.SetOutput(io.Discard)
	set.ParseErrorsAllowlist.UnknownFlags = true
	set.SetNormalizeFunc(func(_ *pflag.FlagSet, name string) pflag.NormalizedName {
		return pflag.NormalizedName(strings.ReplaceAll(name, "_", "-"))
	})
	set.BoolP("help", "h", false, "") // undeclared, it would end the parsing

	var flags kubeletFlags
	set.StringVar(&flags.kubeconfig, "kubeconfig", "", "")
	set.StringVar(&flags.config, "config", "", "")
	set.StringVar(&flags.configDir, "config-dir", "", "")
	set.StringVar(&flags.rootDir, "root-dir", "", "")
	set.StringVar(&flags.certDir, "cert-dir", "", "")
	set.StringVar(&flags.hostnameOverride, "hostname-override", "", "")
	set.StringVar(&flags.address, "address", "", "")
	set.StringVar(&flags.port, "port", "", "")
	set.StringVar(&flags.readOnlyPort, "read-only-port", "", "")
	set.StringVar(&flags.tlsCertFile, "tls-cert-file", "", "")
	set.StringVar(&flags.reservedCPUs, "reserved-cpus", "", "")
	set.StringVar(&flags.topologyPolicy, "topology-manager-policy", "", "")
	set.StringVar(&flags.topologyScope, "topology-manager-scope", "", "")
	set.StringVar(&flags.cfsQuota, "cpu-cfs-quota", "", "")
	set.Lookup("cpu-cfs-quota").NoOptDefVal = "true"
	set.StringVar(&flags.cfsQuotaPeriod, "cpu-cfs-quota-period", "", "")
	set.StringArrayVar(&flags.kubeReserved, "kube-reserved", nil, "")
	set.StringArrayVar(&flags.systemReserved, "system-reserved", nil, "")
	set.StringArrayVar(&flags.evictionHard, "eviction-hard", nil, "")
	set.StringArrayVar(&flags.evictionSoft, "eviction-soft", nil, "")
	set.StringArrayVar(&flags.cpuManagerOptions, "cpu-manager-policy-options", nil, "")
	_ = set.Parse(args) // kubelet would not be running on a bad command line
	return flags
}

func (k *Kubelet) applyFlags(flags kubeletFlags) {
	k.Address = cmp.Or(flags.address, k.Address)
	k.Port = cmp.Or(flags.port, k.Port)
	k.ReadOnlyPort = cmp.Or(flags.readOnlyPort, k.ReadOnlyPort)
	k.TLSCertFile = cmp.Or(flags.tlsCertFile, k.TLSCertFile)
	k.ReservedSystemCPUs = cmp.Or(flags.reservedCPUs, k.ReservedSystemCPUs)
	k.TopologyManagerPolicy = cmp.Or(flags.topologyPolicy, k.TopologyManagerPolicy)
	k.TopologyManagerScope = cmp.Or(flags.topologyScope, k.TopologyManagerScope)
	k.CPUCFSQuota = plainBool(cmp.Or(flags.cfsQuota, k.CPUCFSQuota))
	k.CPUCFSQuotaPeriod = cmp.Or(flags.cfsQuotaPeriod, k.CPUCFSQuotaPeriod)

	k.KubeReserved = pairsOr(flags.kubeReserved, "=", k.KubeReserved)
	k.SystemReserved = pairsOr(flags.systemReserved, "=", k.SystemReserved)
	k.EvictionHard = pairsOr(flags.evictionHard, "<", k.EvictionHard)
	k.EvictionSoft = pairsOr(flags.evictionSoft, "<", k.EvictionSoft)
	k.CPUManagerOptions = pairsOr(flags.cpuManagerOptions, "=", k.CPUManagerOptions)
}

// pairsOr reads the values of a map flag, such as "cpu=1,memory=1Gi". They replace the file's map whole.
func pairsOr[V ~string](values []string, separator string, otherwise map[string]V) map[string]V {
	pairs := map[string]V{}
	for pair := range strings.SplitSeq(strings.Join(values, ","), ",") {
		if key, value, isPair := strings.Cut(pair, separator); isPair {
			pairs[strings.TrimSpace(key)] = V(strings.TrimSpace(value))
		}
	}
	if len(pairs) == 0 {
		return otherwise
	}
	return pairs
}
