package kube

import (
	"context"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/base64"
	"encoding/pem"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/ebbd/ebbd/daemon/config"
	"github.com/ebbd/ebbd/policy"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// certificate returns a self-signed certificate and its key in one file, as kubelet keeps its own.
func certificate(t *testing.T, name string, validFor time.Duration) []byte {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	require.NoError(t, err)
	template := &x509.Certificate{Subject: pkix.Name{CommonName: name}, DNSNames: []string{name}, NotAfter: time.Now().Add(validFor)}
	signed, err := x509.CreateCertificate(rand.Reader, template, template, &key.PublicKey, key)
	require.NoError(t, err)
	private, err := x509.MarshalECPrivateKey(key)
	require.NoError(t, err)
	return append(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: signed}),
		pem.EncodeToMemory(&pem.Block{Type: "EC PRIVATE KEY", Bytes: private})...)
}

type rig struct {
	*testing.T
	*Client
	dir string
}

func (r rig) write(name, text string) {
	require.NoError(r, os.WriteFile(r.dir+"/"+name, []byte(text), 0o700))
}

// newRig serves both as API server and as kubelet, with a certificate that the kubeconfig trusts under the name node.
func newRig(t *testing.T, user string, handler http.HandlerFunc) rig {
	served := certificate(t, "node", time.Hour)
	return newRigWith(t, served, served, user, handler)
}

func newRigWith(t *testing.T, served, authority []byte, user string, handler http.HandlerFunc) rig {
	pair, err := tls.X509KeyPair(served, served)
	require.NoError(t, err)
	server := httptest.NewUnstartedServer(handler)
	server.TLS = &tls.Config{Certificates: []tls.Certificate{pair}, ClientAuth: tls.RequestClientCert}
	server.Config.ErrorLog = log.New(io.Discard, "", 0)
	server.StartTLS()
	t.Cleanup(server.Close)
	r := rig{T: t, dir: t.TempDir()}
	require.NoError(t, os.Chmod(r.dir, 0o700)) // a loose umask would keep plugins from being run
	r.write("kubeconfig", fmt.Sprintf(`current-context: "this"
contexts:
  - {name: other, context: {cluster: other, user: other}}
  - name: this
    context: {cluster: c, user: u}
clusters:
- name: c
  cluster: {server: '%s', tls-server-name: node, certificate-authority-data: %s}
users: [{name: other, user: {token: wrong}}, {name: u, user: %s}]`, server.URL, base64.StdEncoding.EncodeToString(authority), user))
	r.Client = NewClient(Endpoints{Kubeconfig: r.dir + "/kubeconfig", Hostname: "node",
		KubeletURL: server.URL, KubeletCertificate: r.dir + "/kubelet.crt"})
	t.Cleanup(r.Close)
	return r
}

func (r rig) get() error { return r.Send(r.Context(), http.MethodGet, "/", "", nil, nil) }

func noPods(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, `{"items":null}`) }

func TestRotatedCredentialsAreReadAfterARefusal(t *testing.T) {
	var accepted atomic.Value
	r := newRig(t, "{client-certificate: current.pem, client-key: current.pem, tokenFile: token}", func(w http.ResponseWriter, request *http.Request) {
		name := accepted.Load()
		subject := request.TLS.PeerCertificates[0].Subject.CommonName
		token := request.Header.Get("Authorization")
		if subject != fmt.Sprint("system:node:", name) || token != fmt.Sprint("Bearer ", name) {
			w.WriteHeader(http.StatusUnauthorized)
		}
	})
	for i, name := range []string{"first", "second"} {
		accepted.Store(name)
		r.write("current.pem", string(certificate(t, "system:node:"+name, time.Hour)))
		r.write("token", name+"\n")
		if i > 0 {
			assert.Equal(t, http.StatusUnauthorized, StatusCode(r.get()))
		}
		require.NoError(t, r.get())
		node, _ := r.NodeName(t.Context())
		assert.Equal(t, name, node)
	}
}

func TestExecPlugin(t *testing.T) {
	var seen atomic.Value
	r := newRig(t, `{exec: {apiVersion: client.authentication.k8s.io/v1beta1, command: ./plugin, args: [a], env: [{name: B, value: b}]}}`,
		func(_ http.ResponseWriter, request *http.Request) { seen.Store(request.Header.Get("Authorization")) })
	r.write("plugin", "#!/bin/sh\ncase $KUBERNETES_EXEC_INFO in *v1beta1*) echo x >>$0.runs;; *) exit 1;; esac\n"+
		`echo "{\"status\":{\"token\":\"$1$B$(wc -l <$0.runs)\",\"expirationTimestamp\":\"2001-01-01T00:00:00Z\"}}"`)
	for _, want := range []string{"Bearer ab1", "Bearer ab2"} {
		require.NoError(t, r.get())
		assert.Equal(t, want, seen.Load(), "an expired token is fetched again")
	}

	r.write("plugin", "#!/bin/sh\necho secret; echo secret >&2")
	require.ErrorContains(t, r.get(), "printed no ExecCredential")
	assert.NotContains(t, r.get().Error(), "secret")
	require.NoError(t, os.Chmod(r.dir+"/kubeconfig", 0o666))
	assert.ErrorContains(t, r.get(), "is not run")
}

func TestEveryCertificateIsVerified(t *testing.T) {
	expired := certificate(t, "some-host", -time.Hour)
	r := newRigWith(t, expired, certificate(t, "node", time.Hour), "{}", noPods)
	require.ErrorContains(t, r.get(), "certificate")
	_, err := r.KubeletPods(t.Context(), config.Batch{})
	require.ErrorContains(t, err, "kubelet's certificate is not the one in")

	r.write("kubelet.crt", string(expired))
	_, err = r.KubeletPods(t.Context(), config.Batch{})
	require.NoError(t, err)
	_, err = newRig(t, "{}", noPods).KubeletPods(t.Context(), config.Batch{})
	require.NoError(t, err, "the cluster's CA vouches for it")

	another := certificate(t, "another-node", time.Hour)
	_, err = newRigWith(t, another, another, "{}", noPods).KubeletPods(t.Context(), config.Batch{})
	assert.Error(t, err)
}

func TestBadRepliesAreRefused(t *testing.T) {
	t.Parallel()
	endless := func(head, piece string) http.HandlerFunc {
		return func(w http.ResponseWriter, _ *http.Request) {
			_, err := io.WriteString(w, head)
			for err == nil {
				_, err = io.WriteString(w, strings.Repeat(piece, 1000))
			}
		}
	}
	fixed := func(text string) http.HandlerFunc {
		return func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, text) }
	}
	containers := strings.Repeat("{},", maxArrayItems) + "{}"
	for _, test := range []struct {
		want    string
		handler http.HandlerFunc
	}{
		{want: "not a list", handler: fixed("")},
		{want: "not a list", handler: fixed("<html>")},
		{want: "not a list", handler: fixed(`{"kind":"Status"}`)},
		{want: "cut short", handler: fixed(`{"items":[{},{"meta`)},
		{want: "cut short", handler: fixed(`{"items":[{}`)},
		{want: "cut short", handler: fixed(`{"items":[]`)},
		{want: "larger than 20 MiB", handler: endless(`{"items":[{"a":"`, "aaaa")},
		{want: "larger than 20 MiB", handler: endless(`{"items":[`, "    ")},
		{want: "more than 20000", handler: endless(`{"items":[`, "{},")},
		{want: "max depth", handler: endless(`{"items":[`, "[")},
		{want: "more than 100000", handler: endless(`{"items":[{"spec":{"containers":[`+containers+`]}}`, " ")},
		{want: "302", handler: http.RedirectHandler("/elsewhere", http.StatusFound).ServeHTTP},
	} {
		r := newRig(t, "{}", test.handler)
		require.Equal(t, 10*time.Second, r.requestTimeout)
		r.requestTimeout = 5 * time.Minute // the race detector on a busy machine needs more than that for 20 MiB
		pods, err := r.KubeletPods(t.Context(), config.Batch{})
		require.ErrorContains(t, err, test.want)
		assert.Nil(t, pods)
	}

	ctx, cancel := context.WithTimeout(t.Context(), 100*time.Millisecond)
	defer cancel()
	_, err := newRig(t, "{}", func(w http.ResponseWriter, r *http.Request) {
		fmt.Fprint(w, `{"items":[`)
		_ = http.NewResponseController(w).Flush()
		<-r.Context().Done()
	}).KubeletPods(ctx, config.Batch{})
	assert.ErrorIs(t, err, context.DeadlineExceeded)
}

func TestThePodSourceFallsBackAndListsAgain(t *testing.T) {
	var lists atomic.Int32
	r := newRig(t, "{}", func(w http.ResponseWriter, request *http.Request) {
		query := request.URL.Query()
		switch {
		case request.URL.Path == "/pods":
			http.Error(w, "Forbidden", http.StatusForbidden)
		case query.Get("fieldSelector") != "spec.nodeName=node":
			w.WriteHeader(http.StatusBadRequest)
		case !query.Has("watch"):
			fmt.Fprintf(w, `{"metadata":{"resourceVersion":"%d"},"items":[{"metadata":{"uid":"a"}}]}`, lists.Add(1))
		case query.Get("resourceVersion") == "1":
			fmt.Fprint(w, `{"type":"BOOKMARK","object":{}} {"type":"DELETED","object":{"metadata":{"uid":"a"}}} {"type":"ERROR","object":{"code":410}}`)
		default:
			<-request.Context().Done()
		}
	})
	ctx, cancel := context.WithCancel(t.Context())
	updates, done := make(chan PodUpdate), make(chan struct{})
	go func() {
		NewPodSource(r.Client, config.Batch{}, "auto", updates).Run(ctx)
		close(done)
	}()
	one := []*policy.Pod{{UID: "a"}}
	assert.Equal(t, PodUpdate{Source: FromAPI, Pods: one, Whole: true}, <-updates)
	assert.Equal(t, PodUpdate{Source: FromAPI}, <-updates)
	assert.Equal(t, PodUpdate{Source: FromAPI, Pods: one, Deleted: true}, <-updates)
	require.ErrorContains(t, (<-updates).Err, "410")
	assert.True(t, (<-updates).Whole)
	cancel()
	<-done
}

func TestAnExpiredVersionIsNoFailure(t *testing.T) {
	r := newRig(t, "{}", func(w http.ResponseWriter, request *http.Request) {
		switch request.URL.Query().Get("resourceVersion") {
		case "old":
			w.WriteHeader(http.StatusGone)
		case "0":
			fmt.Fprint(w, `{"metadata":{"resourceVersion":"new"},"items":[{}]}`)
		default:
			w.WriteHeader(http.StatusTeapot)
		}
	})
	var listed []*Node
	f := feed[Node, *Node, *Node]{client: r.Client, version: "old", convert: func(n *Node) *Node { return n },
		replace: func(all []*Node) { listed = all }}
	assert.Equal(t, http.StatusTeapot, StatusCode(f.run(t.Context())))
	assert.Len(t, listed, 1)
}

func TestEvictionNamesExactlyOnePod(t *testing.T) {
	var seen atomic.Value
	r := newRig(t, "{}", func(w http.ResponseWriter, request *http.Request) {
		body, _ := io.ReadAll(request.Body)
		seen.Store(request.URL.EscapedPath() + " " + string(body))
		w.Header().Set("Retry-After", "90")
		w.WriteHeader(http.StatusTooManyRequests)
	})
	err := r.Evict(t.Context(), &policy.Pod{Namespace: "n", Name: "../x?y", UID: "u"}, 2*time.Second)
	assert.Contains(t, seen.Load(), "/api/v1/namespaces/n/pods/..%2Fx%3Fy/eviction ")
	assert.Contains(t, seen.Load(), `"deleteOptions":{"gracePeriodSeconds":2,"preconditions":{"uid":"u"}}`)
	assert.Equal(t, 90*time.Second, new(Backoff).Next(err))
}

func TestBadKubeconfigsAreExplained(t *testing.T) {
	const server = "clusters: [{cluster: {server: 'https://node'}}]\n"
	for text, want := range map[string]string{
		"":                         "names no server",
		"{":                        "yaml",
		"users: secret":            "a field has the wrong type",
		strings.Repeat("#", 2<<20): "larger than 1 MiB",
		"clusters: [{cluster: {server: a, insecure-skip-tls-verify: true}}]":   "insecure-skip-tls-verify",
		"clusters: [{cluster: {server: a, certificate-authority-data: YQ==}}]": "holds no certificate",
		server + "users: [{user: {auth-provider: {name: gcp}}}]":               "use an exec plugin",
		server + "users: [{user: {tokenFile: absent}}]":                        "absent",
		server + "users: [{user: {client-certificate-data: YQ==}}]":            "client certificate",
	} {
		path := t.TempDir() + "/kubeconfig"
		require.NoError(t, os.WriteFile(path, []byte(text), 0o600))
		_, err := NewClient(Endpoints{Kubeconfig: path}).NodeName(t.Context())
		require.ErrorContains(t, err, want)
		assert.NotContains(t, err.Error(), "secret")
	}
}

func TestARequestThatRacesWithCloseLeavesNoConnection(t *testing.T) {
	r := newRig(t, "{}", noPods)
	s, err := r.currentSession(t.Context())
	require.NoError(t, err)
	before := goleak.IgnoreCurrent()
	r.Close()

	request, err := http.NewRequestWithContext(t.Context(), http.MethodGet, s.server, nil)
	require.NoError(t, err)
	reply, err := r.roundTrip(s, s.api, request)
	require.NoError(t, err)
	_, err = io.ReadAll(reply)
	require.NoError(t, err)
	require.NoError(t, reply.Close())
	assert.NoError(t, goleak.Find(before))
}

func FuzzKubeconfig(f *testing.F) {
	f.Add("clusters: [{cluster: {server: 'https://a'}}]\nusers:\n- user: {exec: {command: x, env: [{name: a}]}}")
	f.Add("clusters: [{cluster: {server: a}}]\nusers: [{user: {auth-provider: {name: gcp}}}]")
	f.Fuzz(func(t *testing.T, text string) {
		if config, err := parseKubeconfig([]byte(text)); err == nil {
			require.True(t, config.cluster.Server != "" && !config.cluster.Insecure && config.user.AuthProvider == nil)
		}
	})
}
