package policy

import (
	"encoding/json"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestUnlimitedIsMinusOneInJSON(t *testing.T) {
	type figures struct {
		CPU    Millicores
		Memory Bytes
		Quota  QuotaMicros
	}
	for text, want := range map[string]figures{
		`{"CPU":-1,"Memory":-1,"Quota":-1}`: {CPU: Unlimited, Memory: Unlimited, Quota: Unlimited},
		`{"CPU":1,"Memory":2,"Quota":3}`:    {CPU: 1, Memory: 2, Quota: 3},
	} {
		written, err := json.Marshal(want)
		require.NoError(t, err)
		assert.JSONEq(t, text, string(written))

		var read figures
		require.NoError(t, json.Unmarshal(written, &read))
		assert.Equal(t, want, read)
	}
}

func TestBytesAsText(t *testing.T) {
	for want, size := range map[string]Bytes{"5B": 5, "2Ki": 2048, "-1.5Mi": -3 * MiB / 2, "1Gi": GiB, "unlimited": Unlimited} {
		assert.Equal(t, want, size.String())
	}
}
