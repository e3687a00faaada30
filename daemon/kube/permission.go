package kube

import (
	"context"
	"fmt"
	"net/http"
)

// Permission is one thing that an identity may be allowed to do.
type Permission struct {
	Verb        string `json:"verb"`
	Group       string `json:"group"`
	Resource    string `json:"resource"`
	Subresource string `json:"subresource"`
	Name        string `json:"name"`
}

// Check asks the API server whether the identity has a permission, and names it if not.
func (c *Client) Check(ctx context.Context, permission Permission) error {
	const path = "/apis/authorization.k8s.io/v1/selfsubjectaccessreviews"
	question := map[string]any{"spec": map[string]any{"resourceAttributes": permission}}
	var review struct{ Status struct{ Allowed bool } }
	if err := c.Send(ctx, http.MethodPost, path, JSON, question, &review); err != nil {
		return err
	}
	if review.Status.Allowed {
		return nil
	}
	resource := permission.Resource
	if permission.Subresource != "" {
		resource += "/" + permission.Subresource
	}
	if permission.Group != "" {
		resource += "." + permission.Group
	}
	return fmt.Errorf("missing permission: %s on %s", permission.Verb, resource)
}
