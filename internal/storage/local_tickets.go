package storage

import "sync"

// unsyncedTickets holds the staged files whose names may not be on disk yet. A ticket matters after
// a crash only if an object records it, so one fsync before the next write serves thousands.
type unsyncedTickets struct {
	mu    sync.Mutex
	paths []string
}

func (u *unsyncedTickets) add(path string) {
	u.mu.Lock()
	defer u.mu.Unlock()
	u.paths = append(u.paths, path)
}

// secure makes the tickets durable, or else spoils them: the write that meets the error may not be
// their owner's, and a second fsync would not report it again.
func (u *unsyncedTickets) secure(syncFolder func() error) error {
	u.mu.Lock()
	defer u.mu.Unlock()
	paths := u.paths
	if u.paths = nil; paths == nil {
		return nil
	}
	err := syncFolder()
	if err != nil {
		for _, path := range paths {
			discard(path)
		}
	}
	return err
}
