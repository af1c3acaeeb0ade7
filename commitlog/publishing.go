package commitlog

import (
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strings"
)

// Publishing is the settings that say where else a table shows.
type Publishing struct {
	Iceberg bool   `json:"iceberg,omitempty"`
	Delta   bool   `json:"delta,omitempty"`
	Glue    string `json:"glue,omitempty"` // DATABASE.TABLE
	REST    string `json:"rest,omitempty"` // as ParseRESTCatalog reads it
	// Ever stays set once any of the others has been. Without it, nothing need be looked for.
	Ever bool `json:"ever,omitempty"`
}

func (p Publishing) formats() string {
	switch {
	case p.Iceberg && p.Delta:
		return "iceberg,delta"
	case p.Iceberg:
		return "iceberg"
	case p.Delta:
		return "delta"
	}
	return "off"
}

func orOff(text string) string {
	if text == "" {
		return "off"
	}
	return text
}

func (p *Publishing) set(key, text string) (err error) {
	if text == "off" {
		text = ""
	}
	switch key {
	case "publish":
		err = p.setFormats(text)
	case "glue":
		if p.Glue = text; text != "" {
			_, _, err = ParseGlueName(text)
		}
	case "rest-catalog":
		if p.REST = text; text != "" {
			_, err = ParseRESTCatalog(text)
		}
	}
	p.Ever = *p != Publishing{}
	return err
}

func (p *Publishing) setFormats(text string) error {
	p.Iceberg, p.Delta = false, false
	for name := range strings.FieldsFuncSeq(strings.ToLower(text), func(r rune) bool { return r == ',' || r == ' ' }) {
		switch name {
		case "iceberg":
			p.Iceberg = true
		case "delta":
			p.Delta = true
		default:
			return errors.New("give iceberg, delta, both with a comma between, or off")
		}
	}
	return nil
}

// Check refuses settings that do not go together.
func (p Publishing) Check() error {
	if p.REST != "" && !p.Iceberg {
		return errors.New("rest-catalog registers the Iceberg table, so publish must include iceberg")
	}
	return nil
}

// ParseGlueName reads DATABASE.TABLE. It takes only the names that Athena can query.
func ParseGlueName(text string) (database, table string, err error) {
	valid := func(name string) bool {
		return name != "" && len(name) <= 240 && strings.Trim(name, "abcdefghijklmnopqrstuvwxyz0123456789_-") == ""
	}
	if database, table, _ = strings.Cut(text, "."); !valid(database) || !valid(table) {
		return "", "", errors.New("give DATABASE.TABLE, each of at most 240 lower-case letters, digits, _ and -")
	}
	return database, table, nil
}

// RESTCatalog is a table's place in an Iceberg REST catalog.
type RESTCatalog struct {
	URL       string // that /v1/ follows
	Warehouse string
	Namespace []string
	Table     string
}

// ParseRESTCatalog reads URL?table=NAMESPACE.TABLE&warehouse=NAME. Its errors never quote the text.
func ParseRESTCatalog(text string) (RESTCatalog, error) {
	usage := errors.New("give the catalog's URL and the table's name there, as in https://host/catalog?table=NAMESPACE.TABLE, and perhaps &warehouse=NAME")
	address, err := url.Parse(text)
	if err != nil || address.Host == "" || address.Scheme != "http" && address.Scheme != "https" || address.Fragment != "" {
		return RESTCatalog{}, usage
	}
	query, err := url.ParseQuery(address.RawQuery)
	names, warehouse := strings.Split(query.Get("table"), "."), query.Get("warehouse")
	delete(query, "table")
	delete(query, "warehouse")
	if address.User != nil || len(query) > 0 {
		return RESTCatalog{}, fmt.Errorf("the URL is stored in the table, so credentials go in INGEST_REST_TOKEN or INGEST_REST_CREDENTIAL; %w", usage)
	}
	if err != nil || len(names) < 2 || slices.Contains(names, "") {
		return RESTCatalog{}, usage
	}
	address.RawQuery = ""
	last := len(names) - 1
	return RESTCatalog{strings.TrimRight(address.String(), "/"), warehouse, names[:last], names[last]}, nil
}
