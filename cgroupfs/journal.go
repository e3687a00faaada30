package cgroupfs

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/google/renameio/v2"

	"github.com/ebbd/ebbd/policy"
	"github.com/ebbd/ebbd/topology"
)

const (
	journalFile    = "undo.jsonl"
	journalVersion = 2
)

// journal is the undo record: a header, then a line for each change of a group's record. A later line replaces an
// earlier one, so a change costs one append however many pods there are.
type journal struct {
	header header
	found  map[string]entry // read at start, by path
	file   *os.File         // nil until this process has written the record
	lines  int
}

type header struct {
	Version    int     `json:"version"`
	Layout     *Layout `json:"layout"`
	Checkpoint string  `json:"checkpoint"`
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

	// For pods.
	Kind         policy.Kind        `json:"kind,omitzero"`
	RuntimeQuota policy.QuotaMicros `json:"runtime_quota_us,omitzero"`

	// For the BestEffort root, which stands for the node.
	Suppressed bool            `json:"suppressed,omitzero"`
	Idle       bool            `json:"idle,omitzero"`
	CPUs       topology.CPUSet `json:"suppressed_cpus,omitzero"`
}

func (r *record) isEmpty() bool {
	return len(r.Want) == 0 && len(r.Undo) == 0 && r.Kind == "" && !r.Suppressed && !r.Idle
}

func (j *journal) load(runDir string) error {
	path := filepath.Join(runDir, journalFile)
	text, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if err != nil {
		return fmt.Errorf("read the undo record: %w", err)
	}
	first, rest, _ := bytes.Cut(text, []byte("\n"))
	err = json.Unmarshal(first, &j.header)
	if err != nil || j.header.Version < 1 || j.header.Version > journalVersion || j.header.Layout == nil {
		return fmt.Errorf("%s is not an undo record of version %d or earlier: run `ebbd restore` with the release that wrote it, or remove it", path, journalVersion)
	}
	j.found = map[string]entry{}
	for line := range bytes.Lines(rest) {
		// A line that a crash cut short describes a write that was never made.
		if e, err := j.header.decode(line); err == nil {
			j.found[e.Path] = e
		}
	}
	return nil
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

func (g *group) entry() entry { return entry{Path: g.dir.path, Inode: g.inode, record: g.record} }

// save records a group before anything is written to it.
func (t *Tree) save(g *group) error {
	if g.level == containerLevel {
		if err := t.save(g.parent); err != nil {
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
		j.close() // the next line must not be joined to half of this one
		return fmt.Errorf("extend the undo record: %w", err)
	}
	g.unsaved = false
	j.lines++
	return nil
}

// rewriteJournal replaces the record with one that has a line for each living group.
func (t *Tree) rewriteJournal() error {
	var text bytes.Buffer
	encoder := json.NewEncoder(&text)
	err := encoder.Encode(header{Version: journalVersion, Layout: t.layout, Checkpoint: t.options.Checkpoint})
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
	if err != nil {
		// Not wrapped: a missing run directory must not be taken for a missing control file.
		return errors.New("write the undo record: " + err.Error())
	}
	t.walk(func(g *group) { g.unsaved = false })
	t.journal.lines = bytes.Count(text.Bytes(), []byte("\n"))
	return nil
}
