package cgroupfs

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"
	"time"

	"github.com/google/renameio/v2"

	"github.com/ebbd/ebbd/policy"
	"github.com/ebbd/ebbd/topology"
)

const (
	journalFile    = "undo.jsonl"
	journalVersion = 2
	// This file says that the record lacks something. It is empty, so that it fits on a full disk.
	incompleteFile = "undo.incomplete"
	journalRetry   = time.Second
)

// journal is the undo record: a header, then a line for each change of a group's record. A later line replaces an
// earlier one, so a change costs one append however many pods there are.
type journal struct {
	dir    string
	header header
	found  map[string]entry // read at start, by path
	whole  bool             // there was a record, with no damage
	damage error

	file    *os.File // nil until this process has written the record
	lines   int
	failure error // why the record is behind, if it is
	marked  bool  // the next process will know of the failure
	retryAt time.Time
}

type header struct {
	Version    int      `json:"version"`
	Layout     *Layout  `json:"layout"`
	Checkpoint string   `json:"checkpoint"`
	Units      []string `json:"units,omitempty"`
}

type entry struct {
	Path  string `json:"path"`
	Inode uint64 `json:"inode"`
	record
}

// record is enough both to keep a group's own limits in force without a pod list, and to undo all that ebbd wrote.
type record struct {
	Want values `json:"want,omitempty"`
	Undo values `json:"undo,omitempty"`
	// Stock has kubelet's values where they may not be the defaults.
	Stock values `json:"stock,omitempty"`

	// For pods.
	Kind         policy.Kind        `json:"kind,omitzero"`
	RuntimeQuota policy.QuotaMicros `json:"runtime_quota_us,omitzero"`
	Curved       bool               `json:"curved,omitzero"` // the scale of its containers' weights

	// For the group that stands for the node.
	Suppressed bool            `json:"suppressed,omitzero"`
	Idle       bool            `json:"idle,omitzero"` // it may have cpu.idle; on a pod, its threads have SCHED_IDLE
	CPUs       topology.CPUSet `json:"suppressed_cpus,omitzero"`
	Unchecked  bool            `json:"unchecked,omitzero"` // the record may lack limits that an earlier agent wrote
}

func (r *record) isEmpty() bool {
	return len(r.Want) == 0 && len(r.Undo) == 0 && len(r.Stock) == 0 && r.Kind == "" && !r.Suppressed && !r.Idle && !r.Unchecked
}

// loadJournal keeps what it can of a damaged record.
func loadJournal(dir string) journal {
	j := journal{dir: dir, found: map[string]entry{}}
	text, err := os.ReadFile(filepath.Join(dir, journalFile))
	if err == nil {
		err = j.parse(text)
	}
	if _, absent := os.Stat(filepath.Join(dir, incompleteFile)); absent == nil {
		err = errors.New("an earlier ebbd could not write all of it")
	}
	j.whole = err == nil
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		j.damage = fmt.Errorf("the undo record in %s is damaged: %w", dir, err)
	}
	return j
}

func (j *journal) parse(text []byte) (damage error) {
	first, rest, _ := bytes.Cut(text, []byte("\n"))
	var h header
	if json.Unmarshal(first, &h) != nil || h.Version < 1 || h.Version > journalVersion || h.Layout == nil {
		return fmt.Errorf("it has no header of version %d or earlier", journalVersion)
	}
	j.header = h
	for line := range bytes.Lines(rest) {
		e, err := h.decode(line)
		switch {
		case err == nil:
			j.found[e.Path] = e
		// A last line that a crash cut short describes a write that was never made.
		case bytes.HasSuffix(line, []byte("\n")):
			damage = err
		}
	}
	return damage
}

func (h header) decode(line []byte) (entry, error) {
	if h.Version == 1 {
		return decodeVersion1(line, h.Layout)
	}
	var e entry
	err := json.Unmarshal(line, &e)
	return e, err
}

// take returns the record that an earlier process left for this very group.
func (j *journal) take(path string, inode uint64) (record, bool) {
	e, has := j.found[path]
	delete(j.found, path)
	if !has || e.Inode != inode {
		return record{}, false
	}
	return e.record, true
}

func (j *journal) close() {
	if j.file != nil {
		j.file.Close()
		j.file = nil
	}
}

func (j *journal) remove() error {
	return errors.Join(os.RemoveAll(filepath.Join(j.dir, journalFile)), os.RemoveAll(filepath.Join(j.dir, incompleteFile)))
}

// RecordDamage says what was wrong with the undo record that the tree found, if anything. The tree makes up for it.
func (t *Tree) RecordDamage() error { return t.journal.damage }

// RecordFailure says why the undo record is behind, if it is.
func (t *Tree) RecordFailure() error { return t.journal.failure }

func (g *group) entry() entry { return entry{Path: g.dir.path, Inode: g.inode, record: g.record} }

// save records a group before anything is written to it. A failure holds up no write: it is marked for the next
// process, which then compares the files with kubelet's values.
func (t *Tree) save(g *group) {
	j := &t.journal
	if time.Now().Before(j.retryAt) {
		return
	}
	err := t.extendJournal(g)
	j.failure = nil
	if err == nil {
		return
	}
	// The temporary file's random name would make each try look like a new problem.
	if cause, is := errors.AsType[syscall.Errno](err); is {
		err = cause
	}
	j.failure = fmt.Errorf("write the undo record in %s: %w", j.dir, err)
	j.close() // the next line must not be joined to half of one
	j.retryAt = time.Now().Add(journalRetry)
	j.marked = os.WriteFile(filepath.Join(j.dir, incompleteFile), nil, 0o600) == nil
}

func (t *Tree) extendJournal(g *group) error {
	if g.level > podLevel {
		if err := t.extendJournal(g.parent); err != nil {
			return err
		}
	}
	j := &t.journal
	if j.file == nil {
		return t.rewriteJournal()
	}
	if !g.unsaved {
		return nil
	}
	if j.lines > 4*(len(t.pods)+len(t.containers))+64 && t.rewriteJournal() == nil {
		return nil
	}
	if err := json.NewEncoder(j.file).Encode(g.entry()); err != nil {
		return err
	}
	g.unsaved = false
	j.lines++
	return nil
}

// rewriteJournal replaces the record with one that has a line for each living group.
func (t *Tree) rewriteJournal() error {
	var text bytes.Buffer
	encoder := json.NewEncoder(&text)
	err := encoder.Encode(header{Version: journalVersion, Layout: t.layout, Checkpoint: t.options.Checkpoint, Units: t.options.Units})
	t.walk(func(g *group) {
		if !g.record.isEmpty() {
			err = errors.Join(err, encoder.Encode(g.entry()))
		}
	})
	path := filepath.Join(t.options.RunDir, journalFile)
	if err == nil {
		err = renameio.WriteFile(path, text.Bytes(), 0o600, renameio.WithTempDir(t.options.RunDir))
	}
	if err == nil {
		t.journal.close()
		t.journal.file, err = os.OpenFile(path, os.O_WRONLY|os.O_APPEND, 0)
	}
	if err == nil {
		err = os.RemoveAll(filepath.Join(t.options.RunDir, incompleteFile))
	}
	if err != nil {
		return err
	}
	t.walk(func(g *group) { g.unsaved = false })
	t.journal.lines = bytes.Count(text.Bytes(), []byte("\n"))
	return nil
}
