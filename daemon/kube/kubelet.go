package kube

import (
	"bytes"
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"strings"

	"github.com/ebbd/ebbd/daemon/config"
	"github.com/ebbd/ebbd/policy"
)

// kubeletTLS accepts the very certificate that kubelet keeps on disk, or one that the cluster's CA signed for this
// node. The former names no address and is never renewed, so the standard checks would refuse it.
func (c *Client) kubeletTLS(authorities *x509.CertPool, nodeName string) *tls.Config {
	verify := func(state tls.ConnectionState) error {
		if c.isKubeletsOwn(state.PeerCertificates[0]) {
			return nil
		}
		if err := c.verifyIssued(state.PeerCertificates, authorities, nodeName); err != nil {
			return fmt.Errorf("kubelet's certificate is not the one in %s, and %w", c.endpoints.KubeletCertificate, err)
		}
		return nil
	}
	return &tls.Config{InsecureSkipVerify: true, VerifyConnection: verify} // verify does the checking
}

func (c *Client) isKubeletsOwn(leaf *x509.Certificate) bool {
	text, _ := os.ReadFile(c.endpoints.KubeletCertificate) // absent when the CA signed it
	block, _ := pem.Decode(text)
	return block != nil && bytes.Equal(block.Bytes, leaf.Raw)
}

// verifyIssued checks that the cluster's CA signed the chain for the node's name, or else for kubelet's address.
func (c *Client) verifyIssued(chain []*x509.Certificate, authorities *x509.CertPool, nodeName string) error {
	if authorities == nil {
		return errors.New("there is no cluster CA")
	}
	leaf := chain[0]
	options := x509.VerifyOptions{Roots: authorities, Intermediates: x509.NewCertPool(), DNSName: nodeName}
	for _, intermediate := range chain[1:] {
		options.Intermediates.AddCert(intermediate)
	}
	address, err := url.Parse(c.endpoints.KubeletURL)
	if err == nil && leaf.VerifyHostname(nodeName) != nil {
		options.DNSName = address.Hostname()
	}
	_, err = leaf.Verify(options)
	return err
}

// KubeletPods fetches kubelet's /pods.
func (c *Client) KubeletPods(ctx context.Context, batch config.Batch) ([]*policy.Pod, error) {
	return c.kubeletPods(ctx, batch, nil)
}

func (c *Client) kubeletPods(ctx context.Context, batch config.Batch, known knownPods) ([]*policy.Pod, error) {
	s, err := c.currentSession(ctx)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, c.requestTimeout)
	defer cancel()
	address := strings.TrimSuffix(c.endpoints.KubeletURL, "/") + "/pods"
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, address, nil)
	if err != nil {
		return nil, err
	}
	reply, err := c.roundTrip(s, s.kubelet, request)
	if err != nil {
		return nil, err
	}
	defer reply.Close()
	listed, err := decodeList(reply, func(o *podObject) *policy.Pod { return o.toPod(batch, FromKubelet, known) })
	if err != nil {
		return nil, fmt.Errorf("kubelet's /pods: %w", cmp.Or(ctx.Err(), err))
	}
	return listed.items, nil
}
