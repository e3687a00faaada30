//go:build lab

package labtest

import (
	"fmt"
	"math"
	"strings"
)

// draw gives a panel to each load and percentile. A dot is of all repeats together, and its line is the interval.
func (r results) draw(loads []load, agents []agent) string {
	const (
		width  = 124.0
		height = 190.0
		left   = 60.0
		top    = 64.0
	)
	colours := []string{"#000000", "#888888", "#0072b2", "#d55e00", "#e69f00"}
	var svg strings.Builder
	add := func(format string, args ...any) { fmt.Fprintf(&svg, format+"\n", args...) }
	add(`<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 1050 520" font-family="sans-serif" font-size="12"><rect width="1050" height="520" fill="white"/>`)
	for i, a := range agents {
		add(`<circle cx="%d" cy="18" r="5" fill="%s"/><text x="%d" y="22">%s</text>`, 66+140*i, colours[i], 76+140*i, a.name)
	}
	for row, share := range []float64{0.99, 0.999} {
		base := top + float64(row+1)*height + float64(row)*26
		y := func(ms float64) float64 { return base - height*math.Log(min(max(ms, 0.125), 64)/0.125)/math.Log(512) }
		add(`<text transform="translate(16 %.0f) rotate(-90)" text-anchor="middle">service %s, ms</text>`, base-height/2, []string{"p99", "p99.9"}[row])
		for column, l := range loads {
			origin := left + float64(column)*(width+17)
			x := func(percent float64) float64 { return origin + 10 + (width-20)*min(percent, 103)/100 }
			add(`<rect x="%.0f" y="%.0f" width="%.0f" height="%.0f" fill="#f6f6f6"/>`, origin, base-height, width, height)
			for ms := 0.125; ms <= 64; ms *= 2 {
				add(`<path d="M%.0f %.1fh%.0f" stroke="white"/>`, origin, y(ms), width)
				if column == 0 {
					add(`<text x="%.0f" y="%.1f" text-anchor="end">%v</text>`, origin-5, y(ms)+4, ms)
				}
			}
			for _, percent := range []float64{0, 50, 100} {
				add(`<text x="%.0f" y="%.0f" text-anchor="middle">%v</text>`, x(percent), base+14, percent)
			}
			if row == 0 {
				add(`<text x="%.0f" y="%.0f" text-anchor="middle" font-weight="bold">%s</text>`, origin+width/2, top-8, l.name)
			}
			for i, a := range agents {
				all := r.of(l.name, a.name)
				low, high := all.interval(share)
				at := x(r.harvest(l.name, a.name))
				add(`<path d="M%.1f %.1fV%.1f" stroke="%s"/><circle cx="%.1f" cy="%.1f" r="4.5" fill="%s" fill-opacity="0.85"/>`,
					at, y(low), y(high), colours[i], at, y(all.quantile(share)), colours[i])
			}
		}
	}
	add(`<text x="540" y="508" text-anchor="middle">batch work, %% of the CPU that the service leaves idle (lower right is better)</text></svg>`)
	return svg.String()
}
