package kube

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"strings"
	"time"
)

// credentials are a client certificate, a token or both.
type credentials struct {
	certificate tls.Certificate
	token       string
	expires     time.Time
}

// Files are read again this often, because kubelet rotates them.
const fileCredentialLife = time.Minute

func (k *kubeconfig) credentials(ctx context.Context) (credentials, error) {
	if k.user.Exec != nil {
		return k.pluginCredentials(ctx)
	}
	// Whoever writes the kubeconfig could have any of root's files sent to a server of their own.
	if k.user.TokenFile != "" && k.untrusted != nil {
		return credentials{}, fmt.Errorf("token file %s is not sent: %w", k.user.TokenFile, k.untrusted)
	}
	certificate, certificateErr := k.inlineOrFile(k.user.CertificateData, k.user.CertificateFile)
	key, keyErr := k.inlineOrFile(k.user.KeyData, k.user.KeyFile)
	fileToken, tokenErr := k.inlineOrFile("", k.user.TokenFile)
	if err := errors.Join(certificateErr, keyErr, tokenErr); err != nil {
		return credentials{}, err
	}
	token := k.user.Token
	if len(fileToken) > 0 {
		token = string(fileToken)
	}
	return newCredentials(certificate, key, token, time.Now().Add(fileCredentialLife))
}

func newCredentials(certificate, key []byte, token string, expires time.Time) (credentials, error) {
	c := credentials{token: strings.TrimSpace(token), expires: expires}
	if len(certificate) == 0 {
		return c, nil
	}
	pair, err := tls.X509KeyPair(certificate, key)
	if err != nil {
		return credentials{}, fmt.Errorf("client certificate: %w", err)
	}
	c.certificate = pair
	return c, nil
}

// certifiedNode returns the node that the client certificate was issued to, or "".
func (c credentials) certifiedNode() string {
	if c.certificate.Leaf == nil {
		return ""
	}
	name, isNode := strings.CutPrefix(c.certificate.Leaf.Subject.CommonName, "system:node:")
	if !isNode {
		return ""
	}
	return name
}
