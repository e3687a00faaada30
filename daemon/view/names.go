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
			var names []string
			for _, named := range group {
				if matches(named) {
					found = named
					names = append(names, named.String())
				}
			}
			slices.Sort(names)
			switch names = slices.Compact(names); {
			case len(names) == 1:
				return found, true, nil
			case len(names) > mostNamesShown:
				names = append(names[:mostNamesShown], fmt.Sprintf("%d more", len(names)-mostNamesShown))
			}
			if len(names) > 0 {
				return Named{}, false, fmt.Errorf("%q could be %s", text, strings.Join(names, " or "))
			}
		}
	}
	return Named{}, false, nil
}

// Remembered lists the pods and units that there are decisions about.
func (d *Decisions) Remembered() []Named {
	var names []Named
	for _, decision := range d.Pods {
		names = append(names, Named{Name: decision.Pod})
	}
	return names
}
