package view

import (
	"fmt"
	"path"
	"slices"
	"strings"
)

// Named is something that `ebbd explain` can speak of.
type Named struct {
	Name string // namespace/name, a unit's name, or else the UID
	UID  string // empty for one that is only remembered
}

func (n Named) String() string {
	if n.UID == "" || n.UID == n.Name {
		return n.Name
	}
	return n.Name + " (" + n.UID + ")"
}

// mostNamesShown keeps the answer to a one-letter prefix readable.
const mostNamesShown = 5

// Resolve finds what a text names: by namespace/name, name or UID, or else by the start of a name. Of the groups,
// the first with a match counts.
func Resolve(text string, groups ...[]Named) (found Named, ok bool, err error) {
	whole := func(n Named) bool { return text == n.UID || text == n.Name || text == path.Base(n.Name) }
	start := func(n Named) bool {
		return strings.HasPrefix(n.Name, text) || strings.HasPrefix(path.Base(n.Name), text)
	}
	for _, matches := range []func(Named) bool{whole, start} {
		for _, group := range groups {
			matched := slices.DeleteFunc(slices.Clone(group), func(n Named) bool { return !matches(n) })
			slices.SortFunc(matched, func(a, b Named) int { return strings.Compare(a.String(), b.String()) })
			matched = slices.Compact(matched)
			if len(matched) == 1 {
				return matched[0], true, nil
			}
			if len(matched) > 1 {
				return Named{}, false, ambiguity(text, matched)
			}
		}
	}
	return Named{}, false, nil
}

func ambiguity(text string, matched []Named) error {
	var names []string
	for _, named := range matched[:min(len(matched), mostNamesShown)] {
		names = append(names, named.String())
	}
	if more := len(matched) - len(names); more > 0 {
		names = append(names, fmt.Sprintf("%d more", more))
	}
	return fmt.Errorf("%q could be %s", text, strings.Join(names, " or "))
}

// Remembered lists the pods and units that there are decisions about.
func (d *Decisions) Remembered() []Named {
	var names []Named
	for _, decision := range d.Pods {
		names = append(names, Named{Name: decision.Pod})
	}
	return names
}
