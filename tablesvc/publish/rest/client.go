// Package rest keeps a table current in an Iceberg REST catalog.
package rest

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/netip"
	"net/url"
	"os"
	"strings"
	"time"

	"ingest/commitlog"
)

// The environment's settings.
const (
	tokenVariable      = "INGEST_REST_TOKEN"      // a bearer token
	credentialVariable = "INGEST_REST_CREDENTIAL" // ID:SECRET, for OAuth's client credentials
	scopeVariable      = "INGEST_REST_SCOPE"
	oauthVariable      = "INGEST_REST_OAUTH_URL"
)

const (
	requestTimeout = 10 * time.Second
	maxReplyBytes  = 64 << 20
)

type object = map[string]any

// Client is the way to one table's entry.
type Client struct {
	place   commitlog.RESTCatalog
	token   string
	secrets []string
	// root is what the paths of namespaces follow, and tables is the folder of the table's namespace.
	root, tables string
}

// Connect signs in, and reads the catalog's configuration.
func Connect(ctx context.Context, place commitlog.RESTCatalog) (*Client, error) {
	c := &Client{place: place, token: os.Getenv(tokenVariable)}
	if credential := os.Getenv(credentialVariable); c.token == "" && credential != "" {
		if err := c.signIn(ctx, credential); err != nil {
			return nil, err
		}
	}
	c.secrets = append(c.secrets, c.token)
	address := place.URL + "/v1/config"
	if place.Warehouse != "" {
		address += "?warehouse=" + url.QueryEscape(place.Warehouse)
	}
	var config struct{ Defaults, Overrides map[string]string }
	if err := c.call(ctx, http.MethodGet, address, nil, &config); err != nil {
		return nil, err
	}
	setting := func(key string) string { return cmp.Or(config.Overrides[key], config.Defaults[key]) }
	c.root = strings.TrimSuffix(place.URL+"/v1/"+strings.Trim(setting("prefix"), "/"), "/")
	levels := make([]string, len(place.Namespace))
	for i, level := range place.Namespace {
		levels[i] = escape(level)
	}
	c.tables = c.root + "/namespaces/" + strings.Join(levels, cmp.Or(setting("namespace-separator"), "%1F"))
	return c, nil
}

// escape suits the servers that decode a path as they would a form, and those that do not.
func escape(name string) string { return strings.ReplaceAll(url.QueryEscape(name), "+", "%20") }

func (c *Client) signIn(ctx context.Context, credential string) error {
	id, secret, ok := strings.Cut(credential, ":")
	if !ok {
		return fmt.Errorf("%s must look like ID:SECRET", credentialVariable)
	}
	c.secrets = append(c.secrets, secret)
	form := url.Values{"grant_type": {"client_credentials"}, "client_id": {id}, "client_secret": {secret}, "scope": {cmp.Or(os.Getenv(scopeVariable), "catalog")}}
	var reply struct {
		Token string `json:"access_token"`
	}
	err := c.call(ctx, http.MethodPost, cmp.Or(os.Getenv(oauthVariable), c.place.URL+"/v1/oauth/tokens"), form, &reply)
	c.token = reply.Token
	return err
}

// refusal is the catalog's answer to a request that failed.
type refusal struct {
	status  int
	message string
}

func (r *refusal) Error() string { return r.message }

func is(err error, status int) bool {
	r, refused := errors.AsType[*refusal](err)
	return refused && r.status == status
}

// call sends body as a form or as JSON, and decodes the answer into reply. Either may be nil.
func (c *Client) call(ctx context.Context, method, address string, body, reply any) error {
	var data []byte
	contentType := "application/json"
	if form, ok := body.(url.Values); ok {
		data, contentType = []byte(form.Encode()), "application/x-www-form-urlencoded"
	} else if body != nil {
		var err error
		if data, err = json.Marshal(body); err != nil {
			return err
		}
	}
	request, err := http.NewRequestWithContext(ctx, method, address, bytes.NewReader(data))
	if err != nil {
		return errors.New("the address of the catalog or of its OAuth server is no URL")
	}
	if err := c.checkPrivate(request.URL); err != nil {
		return err
	}
	if request.Header.Set("Content-Type", contentType); c.token != "" {
		request.Header.Set("Authorization", "Bearer "+c.token)
	}
	// Credentials go nowhere but to the address that was given.
	client := http.Client{Timeout: requestTimeout, CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }}
	response, err := client.Do(request)
	if err != nil {
		return err
	}
	defer func() { _ = response.Body.Close() }()
	answer := json.NewDecoder(io.LimitReader(response.Body, maxReplyBytes))
	if response.StatusCode >= http.StatusMultipleChoices {
		return c.refusalOf(request, response, answer)
	}
	if reply != nil {
		if err := answer.Decode(reply); err != nil {
			return fmt.Errorf("%s does not answer as an Iceberg REST catalog does: %w", request.URL.Redacted(), err)
		}
	}
	return nil
}

func (c *Client) checkPrivate(address *url.URL) error {
	ip, _ := netip.ParseAddr(address.Hostname())
	if address.Scheme == "https" || ip.IsLoopback() || address.Hostname() == "localhost" || strings.Join(c.secrets, "") == "" {
		return nil
	}
	return fmt.Errorf("credentials are not sent to %s without encryption: use https, or unset %s and %s", address.Host, tokenVariable, credentialVariable)
}

func (c *Client) refusalOf(request *http.Request, response *http.Response, answer *json.Decoder) error {
	var body struct{ Error struct{ Message string } }
	message := fmt.Sprintf("%s %s: %s", request.Method, request.URL.Redacted(), response.Status)
	if answer.Decode(&body) == nil && body.Error.Message != "" {
		for _, secret := range c.secrets {
			if secret != "" {
				body.Error.Message = strings.ReplaceAll(body.Error.Message, secret, "xxxxx")
			}
		}
		message += fmt.Sprintf(": %.500q", body.Error.Message)
	}
	if response.StatusCode == http.StatusUnauthorized {
		message += fmt.Sprintf("; check %s or %s", tokenVariable, credentialVariable)
	}
	return &refusal{response.StatusCode, message}
}
