package lock

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strconv"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/config"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb/types"
	"github.com/aws/smithy-go/logging"
	"github.com/google/uuid"
)

// The attributes of Hudi's lock item. All are strings.
const (
	keyAttribute      = "key"
	versionAttribute  = "recordVersionNumber"
	ownerAttribute    = "ownerName"
	leaseAttribute    = "leaseDuration"
	releasedAttribute = "isReleased"
	rosterAttribute   = "roster"
)

const tableCreationTimeout = 2 * time.Minute

// dynamoDB keeps the owner in the item that Hudi's DynamoDB provider uses by default: the one
// whose key is the table's name.
type dynamoDB struct {
	client     *dynamodb.Client
	table, key string
}

func connectDynamoDB(ctx context.Context, table string, opts Options) (records, error) {
	settings, err := config.LoadDefaultConfig(ctx, config.WithSharedConfigProfile(opts.Profile), config.WithLogger(logging.Nop{}))
	if err != nil {
		return nil, err
	}
	settings.Region = cmp.Or(settings.Region, "us-east-1")
	return &dynamoDB{client: dynamodb.NewFromConfig(settings), table: table, key: opts.Table}, nil
}

func (d *dynamoDB) rosterKey() string { return d.key + "#ingest" }

func (d *dynamoDB) readOwner(ctx context.Context) (owner, string, error) {
	item, err := d.get(ctx, d.key)
	if err != nil || len(item) == 0 {
		return owner{}, "", err
	}
	millis, err := strconv.ParseInt(item[leaseAttribute], 10, 64)
	if err != nil {
		return owner{}, "", fmt.Errorf("item %q of DynamoDB table %s is no lock: %w", d.key, d.table, err)
	}
	found := owner{id: item[ownerAttribute], released: item[releasedAttribute] == "1", lease: time.Duration(millis) * time.Millisecond}
	return found, item[versionAttribute], nil
}

func (d *dynamoDB) writeOwner(ctx context.Context, next owner, version string) (string, error) {
	item := map[string]string{keyAttribute: d.key, ownerAttribute: next.id, leaseAttribute: strconv.FormatInt(next.lease.Milliseconds(), 10)}
	if next.released {
		item[releasedAttribute] = "1"
	}
	return d.put(ctx, item, version)
}

func (d *dynamoDB) readRoster(ctx context.Context) ([]byte, string, error) {
	item, err := d.get(ctx, d.rosterKey())
	return []byte(item[rosterAttribute]), item[versionAttribute], err
}

func (d *dynamoDB) writeRoster(ctx context.Context, next []byte, version string) error {
	_, err := d.put(ctx, map[string]string{keyAttribute: d.rosterKey(), rosterAttribute: string(next)}, version)
	return err
}

func (d *dynamoDB) get(ctx context.Context, key string) (map[string]string, error) {
	found, err := d.client.GetItem(ctx, &dynamodb.GetItemInput{
		TableName: &d.table, Key: attributes(map[string]string{keyAttribute: key}), ConsistentRead: aws.Bool(true),
	})
	if _, missing := errors.AsType[*types.ResourceNotFoundException](err); missing {
		return nil, d.createTable(ctx)
	} else if err != nil {
		return nil, err
	}
	item := map[string]string{}
	for name, value := range found.Item {
		if text, ok := value.(*types.AttributeValueMemberS); ok {
			item[name] = text.Value
		}
	}
	return item, nil
}

func (d *dynamoDB) put(ctx context.Context, item map[string]string, version string) (string, error) {
	item[versionAttribute] = uuid.NewString()
	request := &dynamodb.PutItemInput{
		TableName: &d.table, Item: attributes(item), ConditionExpression: aws.String("attribute_not_exists(" + versionAttribute + ")"),
	}
	if version != "" {
		request.ConditionExpression = aws.String(versionAttribute + " = :version")
		request.ExpressionAttributeValues = attributes(map[string]string{":version": version})
	}
	_, err := d.client.PutItem(ctx, request)
	if _, raced := errors.AsType[*types.ConditionalCheckFailedException](err); raced {
		err = errRaced
	}
	return item[versionAttribute], err
}

func (d *dynamoDB) createTable(ctx context.Context) error {
	_, err := d.client.CreateTable(ctx, &dynamodb.CreateTableInput{
		TableName: &d.table, BillingMode: types.BillingModePayPerRequest,
		KeySchema:            []types.KeySchemaElement{{AttributeName: aws.String(keyAttribute), KeyType: types.KeyTypeHash}},
		AttributeDefinitions: []types.AttributeDefinition{{AttributeName: aws.String(keyAttribute), AttributeType: types.ScalarAttributeTypeS}},
	})
	if _, exists := errors.AsType[*types.ResourceInUseException](err); err != nil && !exists {
		return fmt.Errorf("create DynamoDB table %s: %w", d.table, err)
	}
	return dynamodb.NewTableExistsWaiter(d.client).Wait(ctx, &dynamodb.DescribeTableInput{TableName: &d.table}, tableCreationTimeout,
		func(o *dynamodb.TableExistsWaiterOptions) { o.MinDelay = time.Second })
}

func attributes(texts map[string]string) map[string]types.AttributeValue {
	values := map[string]types.AttributeValue{}
	for name, text := range texts {
		values[name] = &types.AttributeValueMemberS{Value: text}
	}
	return values
}

func (*dynamoDB) close(context.Context) error { return nil }
