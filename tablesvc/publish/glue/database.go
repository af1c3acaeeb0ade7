package glue

import (
	"context"
	"fmt"
	"maps"
	"net/url"
	"slices"
	"strings"

	"ingest/commitlog"
)

// positionKey is the parameter that says how new an entry is.
const positionKey = "ingest.position"

// stored is what matters of a table that Glue has.
type stored struct {
	VersionID         string `json:"VersionId"`
	Description       string
	Parameters        map[string]string
	StorageDescriptor struct{ Location string }
	PartitionKeys     []Column
}

// get returns nil if there is no such table.
func (d *Database) get(ctx context.Context, name string) (*stored, error) {
	var reply struct{ Table *stored }
	if err := d.call(ctx, "GetTable", object{"DatabaseName": d.name, "Name": name}, &reply); err != nil && !is(err, notFound) {
		return nil, err
	}
	return reply.Table, nil
}

func (d *Database) owns(table *stored) bool {
	return strings.TrimRight(strings.Replace(table.StorageDescriptor.Location, "s3a://", "s3://", 1), "/") == d.location
}

func (d *Database) errTaken(name string) error {
	return fmt.Errorf("%s.%s is another table, not the one at %s; drop it, or choose another name with ingest config", d.name, name, d.location)
}

// Has reports whether there is a table of that name. It fails if that is another table.
func (d *Database) Has(ctx context.Context, name string) (bool, error) {
	table, err := d.get(ctx, name)
	if table != nil && !d.owns(table) {
		return false, d.errTaken(name)
	}
	return table != nil, err
}

// Put creates or updates a table, unless Glue has it as of a later instant and revision.
// It keeps the description, and the parameters that others have set.
func (d *Database) Put(ctx context.Context, table Table, instant string, revision int64) error {
	old, err := d.get(ctx, table.Name)
	if err != nil {
		return err
	}
	position, parameters := fmt.Sprintf("%s-%012d", instant, revision), map[string]string{}
	input := object{"Name": table.Name, "TableType": "EXTERNAL_TABLE", "Parameters": parameters,
		"StorageDescriptor": table.storage(d.location), "PartitionKeys": table.PartitionKeys}
	if old != nil {
		if !d.owns(old) {
			return d.errTaken(table.Name)
		} else if old.Parameters[positionKey] >= position {
			return nil
		}
		maps.Copy(parameters, old.Parameters)
		input["Description"] = old.Description
		// The table was made anew, and the old one's partitions would stay.
		if !slices.EqualFunc(old.PartitionKeys, table.PartitionKeys, func(a, b Column) bool { return a.Name == b.Name }) {
			if err := d.Remove(ctx, table.Name); err != nil {
				return err
			}
			old = nil
		}
	}
	maps.Copy(parameters, table.parameters)
	parameters["EXTERNAL"], parameters[positionKey] = "TRUE", position

	request := object{"DatabaseName": d.name, "TableInput": input}
	if old != nil {
		request["VersionId"], request["SkipArchive"] = old.VersionID, true
		err = d.call(ctx, "UpdateTable", request, nil)
	} else if err = d.call(ctx, "CreateTable", request, nil); is(err, notFound) {
		if err = d.call(ctx, "CreateDatabase", object{"DatabaseInput": object{"Name": d.name}}, nil); err == nil || is(err, exists) {
			err = d.call(ctx, "CreateTable", request, nil)
		}
	}
	if is(err, exists) || is(err, concurrent) {
		return commitlog.ErrOvertaken
	}
	return err
}

// Remove drops the entry of that name, if it is this table's.
func (d *Database) Remove(ctx context.Context, name string) error {
	table, err := d.get(ctx, name)
	if table == nil || !d.owns(table) {
		return err
	}
	if err := d.call(ctx, "DeleteTable", object{"DatabaseName": d.name, "Name": name}, nil); !is(err, notFound) {
		return err
	}
	return nil
}

// maxPartitions is Glue's limit for one request.
const maxPartitions = 100

// PutPartitions registers folders. With renew, those that are there already get the table's columns.
func (d *Database) PutPartitions(ctx context.Context, table Table, folders []string, layout commitlog.Layout, renew bool) error {
	for some := range slices.Chunk(folders, maxPartitions) {
		var inputs, updates []object
		byValues := map[string]object{}
		for _, folder := range some {
			values, err := PartitionValues(folder, len(table.PartitionKeys), layout)
			if err != nil {
				return err
			}
			input := object{"Values": values, "StorageDescriptor": table.storage(d.location + "/" + folder)}
			inputs, byValues[fmt.Sprintf("%q", values)] = append(inputs, input), input
		}
		known, err := d.batch(ctx, "BatchCreatePartition", object{"TableName": table.Name, "PartitionInputList": inputs})
		for _, values := range known {
			updates = append(updates, object{"PartitionValueList": values, "PartitionInput": byValues[fmt.Sprintf("%q", values)]})
		}
		if err == nil && renew && len(updates) > 0 {
			_, err = d.batch(ctx, "BatchUpdatePartition", object{"TableName": table.Name, "Entries": updates})
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// batch makes a request that can fail in part, and returns the partitions that exist already.
func (d *Database) batch(ctx context.Context, operation string, request object) (known [][]string, err error) {
	var reply struct {
		Errors []struct {
			PartitionValues, PartitionValueList []string
			ErrorDetail                         struct{ ErrorCode, ErrorMessage string }
		}
	}
	request["DatabaseName"] = d.name
	if err := d.call(ctx, operation, request, &reply); err != nil {
		return nil, err
	}
	for _, failure := range reply.Errors {
		values, detail := slices.Concat(failure.PartitionValues, failure.PartitionValueList), failure.ErrorDetail
		if detail.ErrorCode != exists {
			return nil, fmt.Errorf("%s of %q: %s: %s", operation, values, detail.ErrorCode, detail.ErrorMessage)
		}
		known = append(known, values)
	}
	return known, nil
}

// PartitionValues reads a folder's name. Null is spelled as in Hive.
func PartitionValues(folder string, columns int, layout commitlog.Layout) ([]string, error) {
	values := strings.SplitN(folder, "/", columns) // a table that does not escape its values may have slashes in the last
	if len(values) != columns {
		return nil, fmt.Errorf("the folder %s does not name %d partition values", folder, columns)
	}
	for i, value := range values {
		if _, after, named := strings.Cut(value, "="); named && layout.HiveStyle {
			value = after
		}
		if unescaped, err := url.PathUnescape(value); err == nil && layout.URLEncode {
			value = unescaped
		}
		values[i] = value
	}
	return values, nil
}
