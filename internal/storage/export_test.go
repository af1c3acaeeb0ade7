package storage

import "time"

// UseSDK makes an S3 store send through the AWS SDK, whatever its endpoint.
func UseSDK(store Store) {
	conn := store.(*s3Store).connection
	conn.client = newAWSClient(conn)
}

// UsesSDK tells which client an S3 store chose.
func UsesSDK(store Store) bool {
	_, ok := store.(*s3Store).client.(awsClient)
	return ok
}

// SetPatience shortens the waits of an S3 store.
func SetPatience(store Store, stall, retryWindow time.Duration) {
	conn := store.(*s3Store).connection
	conn.stall, conn.retryWindow = stall, retryWindow
}
