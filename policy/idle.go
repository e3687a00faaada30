package policy

// IdleInput is what the choice of cpu.idle depends on.
type IdleInput struct {
	Setting   string // "auto", "always" or "never"
	Suppress  Suppression
	Supported bool // by the kernel
	Systemd   bool // runs ebbd, and clears the flag after a crash
	NeedsGate bool // nothing else would clear the flag ahead of kubelet's writes
}

// IdlePlan says whether cpu.idle is to be kept on the BestEffort root.
type IdlePlan struct {
	Set, Gated bool
	Why        string
}

// PlanIdle decides on cpu.idle.
func PlanIdle(in IdleInput, suppressible bool) IdlePlan {
	switch {
	case in.Setting == "never":
		return IdlePlan{Why: `cpu.idle is "never"`}
	case in.Suppress != SuppressAdaptive && (in.Setting == "auto" || in.Suppress == SuppressOff):
		return IdlePlan{Why: `cpu.suppress is not "adaptive"`}
	case !in.Supported:
		return IdlePlan{Why: "it needs Linux 5.15"}
	case !in.Systemd:
		return IdlePlan{Why: "only systemd can clear it after a crash"}
	case in.NeedsGate && in.Setting == "auto":
		return IdlePlan{Why: `here it needs the gate, which idle = "always" turns on`}
	case !suppressible:
		return IdlePlan{Why: "there is no batch or best-effort pod"}
	case in.NeedsGate:
		return IdlePlan{Set: true, Gated: true, Why: "behind the gate"}
	default:
		return IdlePlan{Set: true, Why: "systemd clears it for kubelet"}
	}
}
