package policy

import "time"

// Entitlement is a suppressed workload's standing when the cap is shared out.
type Entitlement struct {
	Request Millicores // shares are in proportion to this
	Limit   Millicores // its own
	Least   Millicores // what it may use, however low the cap
}

// Activity is a suppressed workload's use of CPU since the last reading.
type Activity struct {
	UID  string
	Kind Kind
	Used Millicores
	Entitlement
}

// ShareInput is all that the shares depend on.
type ShareInput struct {
	Now, Elapsed time.Duration
	Cap, Floor   Millicores
	Active       []Activity
}

// SharePlan divides the cap among the suppressed workloads.
type SharePlan struct {
	Active map[string]Share // by UID; empty while there is no cap
	// Quiet is for each of the others. It does not follow the cap, so that they need no visit when the cap moves.
	Quiet Millicores

	cap Millicores
}

// Share is one workload's part of the cap.
type Share struct {
	Quota Millicores

	used    Millicores // smoothed
	movedAt time.Duration
}

const (
	// leastShare is the kernel's smallest quota.
	leastShare Millicores = 10

	// A workload that uses this much of its share would probably use more.
	hungryPercent = 90
	// A tick and a quota's period are of one length but not in step, so a single reading can be far off.
	shareSmoothing = 200 * time.Millisecond

	// Each write of a quota hands out a fresh period's worth, so the smaller a correction is, the longer it waits.
	largeMovePercent = 10
	smallMovePercent = 3
	risePause        = 300 * time.Millisecond
	smallMovePause   = 2 * time.Second
)

// Of returns a suppressed workload's quota.
func (p SharePlan) Of(uid string) Millicores {
	if share, active := p.Active[uid]; active {
		return share.Quota
	}
	return p.Quiet
}

// PlanShares shares the cap out by request. What one workload does not use goes to the others.
func PlanShares(last SharePlan, in ShareInput) SharePlan {
	if in.Cap == Unlimited {
		return SharePlan{Quiet: Unlimited}
	}
	plan := SharePlan{Active: make(map[string]Share, len(in.Active)), Quiet: min(in.Floor, in.Cap), cap: in.Cap}
	var bestEffort, batch bids[string, Millicores]
	for _, workload := range in.Active {
		share, known := last.Active[workload.UID]
		if !known {
			share = Share{Quota: last.Quiet, used: workload.Used}
		}
		share.used = blend(share.used, workload.Used, decay(in.Elapsed, shareSmoothing))
		plan.Active[workload.UID] = share

		if workload.Kind == KindBestEffort {
			bestEffort = append(bestEffort, share.bid(workload))
		} else {
			batch = append(batch, share.bid(workload))
		}
	}

	// Best-effort is served first, but leaves batch enough not to starve.
	kept := min(in.Floor, in.Cap/2)
	forBestEffort := in.Cap - min(batch.wanted(), kept)
	forBatch := max(in.Cap-bestEffort.wanted(), kept)
	assign := func(uid string, quota Millicores) {
		share := plan.Active[uid]
		_, known := last.Active[uid]
		if !known || in.Cap != last.cap || share.worthMoving(quota, in.Now) {
			share.moveTo(quota, in.Now)
		}
		plan.Active[uid] = share
	}
	bestEffort.divide(forBestEffort, assign)
	batch.divide(forBatch, assign)
	return plan
}

func (s Share) hungry() bool { return s.Quota != Unlimited && s.used >= s.Quota*hungryPercent/100 }

func (s Share) bid(workload Activity) bid[string, Millicores] {
	wanted := min(s.used, workload.Limit)
	if s.hungry() {
		wanted = workload.Limit
	}
	return bid[string, Millicores]{
		bidder:  workload.UID,
		request: float64(max(workload.Request, 1)),
		least:   max(workload.Least, leastShare),
		wanted:  wanted,
	}
}

func (s Share) worthMoving(quota Millicores, now time.Duration) bool {
	percent := distance(quota, s.Quota) * 100 / s.Quota
	if percent >= largeMovePercent {
		return quota < s.Quota || now-s.movedAt >= risePause
	}
	return percent >= smallMovePercent && now-s.movedAt >= smallMovePause
}

func (s *Share) moveTo(quota Millicores, now time.Duration) {
	if quota != s.Quota {
		s.Quota = quota
		s.movedAt = now
	}
}
