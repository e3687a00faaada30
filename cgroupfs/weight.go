package cgroupfs

import (
	"math"

	"github.com/ebbd/ebbd/policy"
)

// Shares become v2's weights on one of two scales. Kubelet's, for pods, is a straight line, on which one CPU is 39.
// From runc 1.3.2 and crun 1.23, containers are on a curve that has it at 100. A weight counts only against its
// siblings', so ebbd uses the line unless the runtime has put one of the pod's containers on the curve.

const (
	sharesSpan = int64(policy.MaxShares - policy.MinShares)
	weightSpan = 9999
)

func lineWeight(shares int64) int64 {
	return 1 + (shares-int64(policy.MinShares))*weightSpan/sharesSpan
}

// lineShares returns the least shares that have this weight. A group with cpu.idle can show a weight of 0.
func lineShares(weight int64) int64 {
	return int64(policy.MinShares) + divideUp(max(weight-1, 0)*sharesSpan, weightSpan)
}

// curveWeight follows the parabola, in logarithms, through both ends of the scale and through one CPU.
func curveWeight(shares int64) int64 {
	if shares <= int64(policy.MinShares) || shares >= int64(policy.MaxShares) {
		return lineWeight(shares)
	}
	x := math.Log2(float64(shares))
	return int64(math.Ceil(math.Pow(10, (x*x+125*x)/612-7.0/34)))
}

// onScale returns the shares that the line turns into the weight which the group should have.
func (g *group) onScale(shares value) value {
	if g.level == containerLevel && g.parent.record.Curved {
		return number(lineShares(curveWeight(shares.number)))
	}
	return shares
}

// learnScale reports whether a container's weight, as the runtime wrote it, has just shown its pod to be on the curve.
func (t *Tree) learnScale(g *group) bool {
	s := setting{knob: weightKnob}
	stock := g.stockOf(s).number
	if !t.layout.V2 || g.level != containerLevel || !g.turn.made || g.owes(s) || g.parent.record.Curved ||
		curveWeight(stock) == lineWeight(stock) {
		return false
	}
	found, err := g.dir.get(s)
	if err != nil || lineWeight(found.number) != curveWeight(stock) {
		return false
	}
	g.parent.record.Curved = true
	g.parent.unsaved = true
	return true
}
