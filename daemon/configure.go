package daemon

import (
	"context"
	"slices"
	"time"

	"github.com/ebbd/ebbd/daemon/config"
	"github.com/ebbd/ebbd/daemon/evict"
	"github.com/ebbd/ebbd/daemon/health"
	"github.com/ebbd/ebbd/daemon/host"
	"github.com/ebbd/ebbd/daemon/metrics"
)

const overlayOrigin = "NodeSLO"

// configure brings everything in line with the settings, kubelet's and ebbd's. What has not changed is left running.
func (d *Daemon) configure() {
	if d.stopping {
		return // it would bring back the enforcers that are being released
	}
	if d.neighbours.KoordletPID != 0 {
		d.state.SetKoordletEvicts(d.neighbours.KoordletEvicts)
	}
	old := d.config
	d.config = d.file
	if !d.file.Koordinator.Enable {
		d.board.SetPart(health.ReloadRejected, overlayOrigin, nil)
	} else if overlaid, err := d.file.WithOverlay(overlayOrigin, d.allowedOverlay()); err == nil {
		d.config = overlaid
	}
	d.kubelet.Refresh("", d.neighbours.KubeletArgs, d.config)
	d.board.Set(health.KubeletConfig, d.kubelet.ConfigErr)

	asked := d.config.Mode == "enforce" && !d.options.DryRun
	rival := d.neighbours.KoordletPID
	d.board.Set(health.Rival, health.ErrorIf(asked && rival != 0, "process %d", rival))
	wasEnforcing := d.enforcing
	d.enforcing = asked && rival == 0
	if d.enforcing != wasEnforcing && !d.schedule.ticked.IsZero() {
		d.decisions.Add("", "Changed to "+d.mode()+" mode.")
	}

	d.connect()
	if d.config.Metrics != old.Metrics {
		d.closeMetrics()
	}
	d.serveMetrics()
	d.stage.configure()
}

// allowedOverlay is the NodeSLO, without its evictions unless someone asked for them. koord-manager fills in a threshold
// by default, which koordlet by default does not act on.
func (d *Daemon) allowedOverlay() config.Overlay {
	allowed := func(setting string, inKoordlet bool) bool {
		return setting == "always" || (setting == "auto" && inKoordlet)
	}
	koordlet := d.state.KoordletEvicts()
	return d.state.Overlay().Only(config.Evictors{
		Memory:  allowed(d.file.Memory.Evict, koordlet.Memory),
		Starved: allowed(d.file.Starvation.Evict, koordlet.Starved),
	})
}

func (d *Daemon) reload() {
	d.takeFile(config.Load(d.options.ConfigPath))
	d.configure()
	d.publishNow()
}

// takeFile takes the settings that were loaded, unless there was an error.
func (d *Daemon) takeFile(file *config.Config, err error) {
	d.board.SetPart(health.ReloadRejected, "file", err)
	if err != nil {
		return
	}
	d.file = file
	if !d.options.DryRun {
		d.state.KeepSettings(file)
	}
}

// takeOverlay takes the NodeSLO's settings, unless they are out of range.
func (d *Daemon) takeOverlay(overlay config.Overlay) {
	_, err := d.file.WithOverlay(overlayOrigin, overlay)
	d.board.SetPart(health.ReloadRejected, overlayOrigin, err)
	if err == nil && d.state.SetOverlay(overlay) {
		d.configure()
		d.decisions.Add("", "Took new settings from the NodeSLO.")
	}
}

func (d *Daemon) watchNeighbours(ctx context.Context) {
	ticker := time.NewTicker(censusPeriod)
	for {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
			neighbours := d.environment.Neighbours()
			d.loop.Post(func() { d.takeNeighbours(neighbours) })
		}
	}
}

func (d *Daemon) takeNeighbours(found host.Neighbours) {
	old := d.neighbours
	if found.KubeletPID == 0 { // it is restarting
		found.KubeletPID = old.KubeletPID
		found.KubeletArgs = old.KubeletArgs
	}
	d.neighbours = found
	// A new kubelet may have read new files, even with the same command line.
	newKubelet := found.KubeletPID != old.KubeletPID || !slices.Equal(found.KubeletArgs, old.KubeletArgs)
	// On a new node the kubeconfig appears only once kubelet has joined the cluster.
	incomplete := d.list.Source == "" || d.kubelet.ConfigErr != nil
	if newKubelet || incomplete || found.KoordletPID != old.KoordletPID {
		d.configure()
	}
}

func (d *Daemon) evictsForMemory() bool {
	return d.config.Memory.Evict == "always" || (d.config.Memory.Evict == "auto" && d.advertiser.Advertising())
}

func (d *Daemon) evictionTerms() evict.Terms {
	return evict.Terms{
		API:        d.api.client,
		Listed:     d.list.Source != "",
		Enforcing:  d.enforcing,
		ForMemory:  d.evictsForMemory(),
		StopsUnits: d.config.Memory.Evict != "never",
		Grace:      time.Duration(d.config.Memory.EvictionGrace),
	}
}

func (d *Daemon) serveMetrics() {
	var err error
	if address := d.config.Metrics.Address; d.metrics == nil && address != "" {
		d.metrics, err = metrics.Serve(address, d.status)
	}
	d.board.Set(health.MetricsFailing, err)
}

func (d *Daemon) closeMetrics() {
	if d.metrics != nil {
		d.metrics.Close()
		d.metrics = nil
	}
}
