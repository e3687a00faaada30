package report

import (
	"encoding/json"
	"reflect"

	"github.com/ebbd/ebbd/topology"
)

// SameJSON compares as JSON. An absent, empty or unreadable value is an ordinary difference.
func SameJSON(has, want string) bool {
	if has == want {
		return true
	}
	var hasValue, wantValue any
	hasErr := json.Unmarshal([]byte(has), &hasValue)
	wantErr := json.Unmarshal([]byte(want), &wantValue)
	return hasErr == nil && wantErr == nil && reflect.DeepEqual(hasValue, wantValue)
}

// Topology renders the annotation as koordlet does.
func Topology(machine *topology.Machine) string {
	type cpu struct {
		ID     int `json:"id"`
		Core   int `json:"core"`
		Socket int `json:"socket"`
		Node   int `json:"node"`
	}
	var detail []cpu
	for _, each := range machine.CPUs {
		detail = append(detail, cpu{ID: each.ID, Core: each.Core, Socket: each.Socket, Node: each.Node})
	}
	return ToJSON(object{"detail": detail})
}

// ToJSON renders plain data for an annotation.
func ToJSON(value any) string {
	text, _ := json.Marshal(value) // plain data cannot fail
	return string(text)
}
