package host

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/prometheus/procfs"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ebbd/ebbd/policy"
)

// networkOf takes each device's files as "name=value". A driver makes it a card. The default route is on "routed".
func networkOf(t *testing.T, devices map[string]string) Network {
	root := t.TempDir()
	put := func(path, text string) {
		require.NoError(t, os.MkdirAll(filepath.Dir(path), 0o700))
		if filepath.Base(path) == "driver" {
			require.NoError(t, os.Symlink("../../bus/pci/drivers/"+text, path))
		} else {
			require.NoError(t, os.WriteFile(path, []byte(text+"\n"), 0o600))
		}
	}
	put(root+"/net/route", "Iface\nrouted 00000000 0100000A 0003 0 0 0 00000000 0 0 0\nveth1 0000000A 00000000 0001 0 0 0 00FFFFFF 0 0 0")
	for device, files := range devices {
		for file := range strings.FieldsSeq("carrier=1 speed=10000 statistics/rx_bytes=5 statistics/tx_bytes=7 " + files) {
			name, text, _ := strings.Cut(file, "=")
			put(filepath.Join(root, "class/net", device, name), text)
		}
	}
	proc, err := procfs.NewFS(root)
	require.NoError(t, err)
	return Network{Sysfs: root, Proc: proc}
}

func TestUplinks(t *testing.T) {
	const card = "device/driver=ice "
	cases := map[string]struct {
		devices map[string]string
		named   []string
		want    Uplink
	}{
		"two cards in a bond, and one without a cable": {
			devices: map[string]string{"a": card, "b": card + "bonding_slave/state=active", "c": card + "carrier=0", "routed": ""},
			want:    Uplink{Devices: []string{"a", "b"}, Speed: 20 * policy.Gbit},
		},
		"a bond with a spare": {
			devices: map[string]string{"a": card, "b": card + "bonding_slave/state=backup"},
			want:    Uplink{Devices: []string{"a"}, Speed: 10 * policy.Gbit},
		},
		"a card of unknown speed": {
			devices: map[string]string{"a": card, "b": card + "speed=-1"},
			want:    Uplink{Devices: []string{"a", "b"}},
		},
		"Hyper-V": {
			devices: map[string]string{"eth0": "device/driver=hv_netvsc", "vf": "device/driver=mlx5_core master/device=x"},
			want:    Uplink{Devices: []string{"eth0"}},
		},
		"a container": {
			devices: map[string]string{"routed": "", "veth1": ""},
			want:    Uplink{Devices: []string{"routed"}},
		},
		"no way out": {devices: map[string]string{"veth1": ""}},
		"by name": {
			devices: map[string]string{"a": card, "b": card + "speed=1000"},
			named:   []string{"b"},
			want:    Uplink{Devices: []string{"b"}, Speed: policy.Gbit},
		},
	}
	for name, c := range cases {
		assert.Equal(t, c.want, networkOf(t, c.devices).Uplink(c.named), name)
	}
}

func TestTrafficAddsUpTheDevices(t *testing.T) {
	network := networkOf(t, map[string]string{"a": "", "b": ""})
	total, err := network.Traffic([]string{"a", "b"})
	require.NoError(t, err)
	assert.Equal(t, [2]policy.Bytes{policy.Inbound: 10, policy.Outbound: 14}, total)
	_, err = network.Traffic([]string{"a", "c"})
	assert.EqualError(t, err, `there is no network device "c"`)
}
