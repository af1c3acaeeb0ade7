package spec

import (
	"cmp"
	"errors"
	"path/filepath"
	"reflect"
	"slices"
	"strings"

	"ingest/pipeline"
)

// Pipeline is a graph that remembers where in a file each part came from.
type Pipeline struct {
	Graph  pipeline.Graph
	places map[string]stepPlace
}

type stepPlace struct {
	entry
	inputs []link
}

// stepFields is what a step has besides its kind.
type stepFields struct {
	From     []From `yaml:"from"`
	Feedback []From `yaml:"feedback"`
	Copies   *int   `yaml:"copies"`
}

// Pipeline reads the file as a pipeline made of the given kinds of step, and validates its graph.
func (f *File) Pipeline(kinds []Kind, scope Scope) (*Pipeline, error) {
	names := make([]string, len(kinds))
	for i, kind := range kinds {
		names[i] = kind.Name
	}
	name, entries, err := f.entries("steps", names, reflect.TypeFor[stepFields](), scope)
	if err != nil {
		return nil, err
	}
	p := &Pipeline{Graph: pipeline.Graph{Name: name}, places: map[string]stepPlace{}}
	complete := true
	for _, e := range entries {
		d := &decoder{scope: scope}
		if err := p.addStep(d, e, kinds[e.kind].New()); err != nil {
			return nil, err
		}
		complete = complete && !d.skipped
	}
	if _, err := p.Graph.Shape(); err != nil && complete {
		return nil, p.Locate(err)
	}
	return p, nil
}

func (p *Pipeline) addStep(d *decoder, e entry, operator pipeline.Operator) error {
	if strings.Contains(e.name.text, ".") {
		return e.name.errorf("a step's name cannot hold a dot, which picks one of a step's outputs")
	}
	var fields stepFields
	if err := d.settings(e.name, e.fields, reflect.ValueOf(&fields).Elem()); err != nil {
		return err
	}
	if err := d.settings(e.kindName, e.settings, reflect.ValueOf(operator).Elem()); err != nil {
		return err
	}
	step := pipeline.Step{Name: e.name.text, Operator: operator}
	if key, _ := e.fields.get("copies"); key != nil && !d.skipped {
		if step.Copies = *fields.Copies; step.Copies < 1 {
			return key.errorf("copies must be at least 1")
		}
	}
	if len(fields.From) == 0 && len(d.links) > 0 && !d.skipped {
		return e.name.errorf(`step %q needs "from", to name the step that its rows come from`, step.Name)
	}
	for i, link := range d.links {
		from, output, _ := strings.Cut(link.name, ".")
		isFeedback := i >= len(fields.From) && i < len(fields.From)+len(fields.Feedback)
		step.Inputs = append(step.Inputs, pipeline.Input{From: from, Output: output, Feedback: isFeedback})
	}
	p.Graph.Steps = append(p.Graph.Steps, step)
	p.places[step.Name] = stepPlace{e, d.links}
	return nil
}

// Locate puts the line of the step, input or setting to blame before an error of the graph.
// Any other error comes back as it is.
func (p *Pipeline) Locate(err error) error {
	failed, ok := errors.AsType[*pipeline.StepError](err)
	if !ok || p.places[failed.Step].name == nil {
		return err
	}
	place := p.places[failed.Step]
	if input, ok := errors.AsType[pipeline.InputError](err); ok && input.Input < len(place.inputs) {
		return place.inputs[input.Input].at.wrap(err)
	}
	if setting, ok := errors.AsType[pipeline.SettingError](err); ok {
		own, _ := place.settings.get(setting.Setting)
		common, _ := place.fields.get(setting.Setting)
		return cmp.Or(own, common, place.name).wrap(err)
	}
	return place.name.wrap(err)
}

// entry is a step or an action: a name, one kind with its settings, and the fields that all share.
type entry struct {
	name, kindName   *node
	kind             int
	settings, fields *node
}

// entries reads the top of a file: its name, and the steps or actions under the given key.
func (f *File) entries(section string, kinds []string, shared reflect.Type, scope Scope) (string, []entry, error) {
	for i, key := range f.root.keys {
		if key.text != "name" && key.text != section {
			return "", nil, unknownField(key, f.root.items[i], []string{"name", "steps", "actions"})
		}
	}
	name := strings.TrimSuffix(filepath.Base(f.name), filepath.Ext(f.name))
	if key, value := f.root.get("name"); key != nil {
		if err := (&decoder{scope: scope}).value(key, value, reflect.ValueOf(&name).Elem(), setting{}); err != nil {
			return "", nil, err
		}
	}
	key, body := f.root.get(section)
	if key == nil || len(body.keys) == 0 {
		return "", nil, cmp.Or(key, f.root).errorf("expected %q, with a line of \"NAME: {...}\" for each", section)
	}
	entries := make([]entry, len(body.keys))
	for i, key := range body.keys {
		var err error
		if entries[i], err = splitEntry(key, body.items[i], kinds, namesOf(settingsOf(shared))); err != nil {
			return "", nil, err
		}
	}
	return name, entries, nil
}

func splitEntry(name, body *node, kinds, shared []string) (entry, error) {
	e := entry{name: name, fields: &node{shape: mapping}}
	for i, key := range body.keys {
		switch kind := slices.Index(kinds, key.text); {
		case slices.Contains(shared, key.text):
			e.fields.keys, e.fields.items = append(e.fields.keys, key), append(e.fields.items, body.items[i])
		case kind < 0:
			return e, unknownField(key, body.items[i], slices.Concat(kinds, shared))
		case e.kindName != nil:
			return e, key.errorf("%q has both %s and %s; give each a name and a line of its own", name.text, e.kindName.text, key.text)
		default:
			e.kind, e.kindName, e.settings = kind, key, body.items[i]
		}
	}
	if e.kindName == nil {
		return e, name.errorf("%q does not say what it does; add one of %s", name.text, strings.Join(kinds, ", "))
	}
	return e, nil
}
