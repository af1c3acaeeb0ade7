package storetest

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"ingest/internal/storage"
)

// Conformance checks everything that the commit protocol assumes of a store. open gives an empty one.
func Conformance(t *testing.T, open func(*testing.T) storage.Store) {
	for _, test := range []struct {
		name string
		run  func(suite)
	}{
		{"ReadsSeeWrites", suite.readsSeeWrites},
		{"AwkwardKeys", suite.awkwardKeys},
		{"Ranges", suite.ranges},
		{"Listings", suite.listings},
		{"LongListing", suite.longListing},
		{"CreateHasOneWinner", suite.createHasOneWinner},
		{"SwapLosesNoUpdate", suite.swapLosesNoUpdate},
		{"CopyTakesOneVersion", suite.copyTakesOneVersion},
		{"TicketsAreSingleUse", suite.ticketsAreSingleUse},
		{"RivalsRevealOneTicket", suite.rivalsRevealOneTicket},
		{"UploadsOfAnySize", suite.uploadsOfAnySize},
		{"CancelledRequestsFail", suite.cancelledRequestsFail},
	} {
		t.Run(test.name, func(t *testing.T) { test.run(suite{t, t.Context(), open(t)}) })
	}
}

type suite struct {
	*testing.T
	ctx   context.Context
	store storage.Store
}

func (s suite) is(err, want error) {
	s.Helper()
	if !errors.Is(err, want) {
		s.Fatalf("got error %v, want %v", err, want)
	}
}

func (s suite) create(key, text string) storage.Version {
	s.Helper()
	version, err := s.store.Create(s.ctx, key, []byte(text))
	s.is(err, nil)
	return version
}

func (s suite) holds(key, want string) storage.Info {
	s.Helper()
	data, info, err := s.store.Get(s.ctx, key)
	s.is(err, nil)
	if string(data) != want || info.Key != key || info.Size != int64(len(want)) {
		s.Fatalf("%s holds %.40q as %+v, want %.40q", key, data, info, want)
	}
	return info
}

func (s suite) lacks(key string) {
	s.Helper()
	_, _, err := s.store.Get(s.ctx, key)
	s.is(err, storage.ErrNotFound)
	_, err = s.store.Stat(s.ctx, key)
	s.is(err, storage.ErrNotFound)
}

func (s suite) lists(opts storage.ListOptions, want ...string) []storage.Info {
	s.Helper()
	infos, err := collect(s.store.List(s.ctx, opts), -1)
	s.is(err, nil)
	if !slices.EqualFunc(infos, want, func(info storage.Info, key string) bool {
		return info.Key == key && info.Folder == (key[len(key)-1] == '/')
	}) {
		s.Fatalf("listing %+v gives %v, want %q", opts, infos, want)
	}
	return infos
}

func (s suite) stage(key, text string) storage.Ticket {
	s.Helper()
	upload, err := s.store.Stage(s.ctx, key)
	s.is(err, nil)
	for size := 1; text != ""; size = size*7 + 1 {
		n, err := io.WriteString(upload, text[:min(size, len(text))])
		s.is(err, nil)
		text = text[n:]
	}
	ticket, err := upload.Finish()
	s.is(err, nil)
	return ticket
}

// race runs rivals at once.
func (s suite) race(rivals int, run func(rival int) error) {
	s.Helper()
	var group errgroup.Group
	group.SetLimit(16)
	for rival := range rivals {
		group.Go(func() error { return run(rival) })
	}
	s.is(group.Wait(), nil)
}

func (s suite) readsSeeWrites() {
	s.lacks("a/b")
	version := s.create("a/b", "one")
	got := s.holds("a/b", "one")
	stat, err := s.store.Stat(s.ctx, "a/b")
	s.is(err, nil)
	for _, info := range []storage.Info{got, stat, s.lists(storage.ListOptions{}, "a/b")[0]} {
		if info.Version != version || info.Size != 3 || s.store.Now().Sub(info.Modified).Abs() > time.Minute {
			s.Fatalf("described as %+v, want version %s, 3 bytes and a recent time", info, version)
		}
	}
	s.lacks("a")
	s.lacks("a/b/c")
	s.is(s.store.Put(s.ctx, "a/b", []byte("two")), nil)
	if s.holds("a/b", "two").Version == version {
		s.Fatal("other bytes kept the version")
	}
	s.is(s.store.Put(s.ctx, "empty", nil), nil)
	s.holds("empty", "")
	s.is(s.store.Delete(s.ctx), nil)
	s.is(s.store.Delete(s.ctx, "never"), nil)
	s.is(s.store.Delete(s.ctx, "a/b", "never/there", "empty"), nil)
	s.lacks("a/b")
	s.lists(storage.ListOptions{})
}

func (s suite) awkwardKeys() {
	keys := []string{"k=a%2Fb/x", "k=two words/a+b", "k=é日本/?#&<>'\"", "k=~;:@,$*[]{}\\/.x"}
	var all []string
	for _, key := range keys {
		s.is(s.store.Copy(s.ctx, key, s.create(key, key), key+"2"), nil)
		s.is(s.store.Reveal(s.ctx, s.stage(key+"3", key)), nil)
		s.holds(key+"2", key)
		s.holds(key+"3", key)
		s.lists(storage.ListOptions{Prefix: key, After: key}, key+"2", key+"3")
		all = append(all, key, key+"2", key+"3")
	}
	slices.Sort(all)
	s.lists(storage.ListOptions{}, all...)
	s.is(s.store.Delete(s.ctx, all...), nil)
	s.lists(storage.ListOptions{})
}

func (s suite) ranges() {
	s.create("f", "0123456789")
	info := s.holds("f", "0123456789")
	for _, known := range []storage.Info{{Key: "f"}, {Key: "f", Size: 10}, info} {
		file, err := s.store.Open(s.ctx, known)
		s.is(err, nil)
		for _, read := range []struct {
			offset, length int
			want           string
			err            error
		}{{0, 10, "0123456789", nil}, {3, 2, "34", nil}, {0, 1, "0", nil}, {8, 5, "89", io.EOF}, {10, 1, "", io.EOF}} {
			p := make([]byte, read.length)
			n, err := file.ReadAt(p, int64(read.offset))
			s.is(err, read.err)
			if string(p[:n]) != read.want || file.Info().Size != 10 {
				s.Fatalf("%+v gave %q of %+v", read, p[:n], file.Info())
			}
		}
		s.is(file.Close(), nil)
	}

	// A file never mixes versions: it goes on with the old one, or fails.
	file, err := s.store.Open(s.ctx, storage.Info{Key: "f", Size: 10})
	s.is(err, nil)
	p := make([]byte, 2)
	_, err = file.ReadAt(p, 0)
	s.is(err, nil)
	s.is(s.store.Put(s.ctx, "f", []byte("abcdefghij")), nil)
	if _, err := file.ReadAt(p, 2); err != nil || string(p) != "23" {
		s.is(err, storage.ErrChanged)
	}
	s.is(file.Close(), nil)
	for want, object := range map[error]storage.Info{storage.ErrChanged: info, storage.ErrNotFound: {Key: "g", Size: 10}} {
		if file, err = s.store.Open(s.ctx, object); err == nil {
			_, err = file.ReadAt(p, 0)
		}
		s.is(err, want)
	}
}

func (s suite) listings() {
	keys := []string{".hoodie/1.commit", "a-1", "a.x", "a/b", "a/c/d", "a/c/e", "a/d", "a0", "b"}
	for _, key := range keys {
		s.create(key, "")
	}
	s.lists(storage.ListOptions{}, keys...)
	s.lists(storage.ListOptions{Prefix: "a"}, keys[1:8]...)
	s.lists(storage.ListOptions{Prefix: "a/"}, keys[3:7]...)
	s.lists(storage.ListOptions{Prefix: "none/"})
	s.lists(storage.ListOptions{Prefix: "b/"})
	s.lists(storage.ListOptions{After: "a/c/d"}, keys[5:]...)
	s.lists(storage.ListOptions{Prefix: "a/", After: "a-"}, keys[3:7]...)
	s.lists(storage.ListOptions{Prefix: "a/", After: "a0"})
	s.lists(storage.ListOptions{Shallow: true}, ".hoodie/", "a-1", "a.x", "a/", "a0", "b")
	s.lists(storage.ListOptions{Prefix: "a/", Shallow: true}, "a/b", "a/c/", "a/d")
	s.lists(storage.ListOptions{Prefix: "a/", After: "a/b", Shallow: true}, "a/c/", "a/d")
	s.lists(storage.ListOptions{Prefix: "a/", After: "a/c/", Shallow: true}, "a/d")
	if first, err := collect(s.store.List(s.ctx, storage.ListOptions{}), 4); err != nil || len(first) != 4 {
		s.Fatalf("stopping a listing gave %v, %v", first, err)
	}
}

func (s suite) longListing() {
	keys := make([]string, pageSize+5)
	s.race(len(keys), func(i int) error {
		keys[i] = fmt.Sprintf("many/%04d", i)
		return s.store.Put(s.ctx, keys[i], nil)
	})
	s.lists(storage.ListOptions{Prefix: "many/", Shallow: true}, keys...)
	s.lists(storage.ListOptions{After: keys[1]}, keys[2:]...)
	s.is(s.store.Delete(s.ctx, keys[1:]...), nil)
	s.lists(storage.ListOptions{}, keys[0])
}

func (s suite) createHasOneWinner() {
	for round := range 5 {
		key := fmt.Sprint("race/", round)
		var mu sync.Mutex
		var winners []string
		s.race(8, func(rival int) error {
			_, err := s.store.Create(s.ctx, key, []byte(strconv.Itoa(rival)))
			if err == nil {
				mu.Lock()
				defer mu.Unlock()
				winners = append(winners, strconv.Itoa(rival))
			} else if !errors.Is(err, storage.ErrExists) {
				return err
			}
			return nil
		})
		if len(winners) != 1 {
			s.Fatalf("the winners are %v", winners)
		}
		s.holds(key, winners[0])
	}
}

func (s suite) swapLosesNoUpdate() {
	const rivals, each = 6, 8
	first := s.create("counter", "0")
	s.race(rivals, func(int) error {
		for done := 0; done < each; {
			data, info, err := s.store.Get(s.ctx, "counter")
			if err != nil {
				return err
			}
			count, err := strconv.Atoi(string(data))
			if err != nil {
				return err
			}
			if _, err = s.store.Swap(s.ctx, "counter", info.Version, []byte(strconv.Itoa(count+1))); err == nil {
				done++
			} else if !errors.Is(err, storage.ErrChanged) {
				return err
			}
		}
		return nil
	})
	_, err := s.store.Swap(s.ctx, "counter", first, []byte("stale"))
	s.is(err, storage.ErrChanged)
	version, err := s.store.Swap(s.ctx, "counter", s.holds("counter", strconv.Itoa(rivals*each)).Version, []byte("last"))
	s.is(err, nil)
	if got := s.holds("counter", "last").Version; got != version {
		s.Fatalf("the swap returned version %s, but wrote %s", version, got)
	}
	s.lists(storage.ListOptions{}, "counter")
}

func (s suite) copyTakesOneVersion() {
	version := s.create("from", "one")
	s.race(4, func(int) error { return s.store.Copy(s.ctx, "from", version, "new/to") })
	s.is(s.store.Delete(s.ctx, "from"), nil)
	s.holds("new/to", "one")
	s.is(s.store.Copy(s.ctx, "from", version, "late"), storage.ErrNotFound)
	s.create("from", "two")
	s.is(s.store.Copy(s.ctx, "from", version, "late"), storage.ErrChanged)
	s.lists(storage.ListOptions{}, "from", "new/to")
}

func (s suite) ticketsAreSingleUse() {
	used, dropped, waiting := s.stage("p/used", "rows"), s.stage("p/dropped", "rows"), s.stage("p/waiting", "rows")
	aborted, err := s.store.Stage(s.ctx, "p/aborted")
	s.is(err, nil)
	_, err = aborted.Write([]byte("rows"))
	s.is(err, nil)
	s.is(aborted.Abort(), nil)
	s.lacks("p/used")
	s.lists(storage.ListOptions{})

	s.is(s.store.Reveal(s.ctx, used), nil)
	s.is(s.store.Drop(s.ctx, used), nil)
	s.holds("p/used", "rows")
	s.is(s.store.Delete(s.ctx, "p/used"), nil)
	s.is(s.store.Reveal(s.ctx, used), storage.ErrNotFound)
	s.is(s.store.Drop(s.ctx, dropped), nil)
	s.is(s.store.Reveal(s.ctx, dropped), storage.ErrNotFound)
	s.lists(storage.ListOptions{})

	// Not every store can list tickets, but one that it lists is unused, and can be dropped.
	for ticket, err := range s.store.Staged(s.ctx) {
		s.is(err, nil)
		if ticket.Key != waiting.Key {
			s.Fatalf("%s is listed as staged", ticket.Key)
		}
		s.is(s.store.Drop(s.ctx, ticket), nil)
		s.is(s.store.Reveal(s.ctx, waiting), storage.ErrNotFound)
	}
}

func (s suite) rivalsRevealOneTicket() {
	for round := range 10 {
		ticket := s.stage(fmt.Sprint("p/", round), "rows")
		var revealed atomic.Int32
		s.race(4, func(int) error {
			err := s.store.Reveal(s.ctx, ticket)
			if err == nil {
				revealed.Add(1)
			} else if errors.Is(err, storage.ErrNotFound) {
				_, err = s.store.Stat(s.ctx, ticket.Key) // a loser must find the winner's file
			}
			return err
		})
		if revealed.Load() == 0 {
			s.Fatal("nobody revealed the ticket")
		}
		s.holds(ticket.Key, "rows")
	}
}

func (s suite) uploadsOfAnySize() {
	const part = 5 << 20
	data := make([]byte, 2*part+1)
	_, _ = rand.NewChaCha8([32]byte{}).Read(data) // never fails
	for _, size := range []int{0, 1, part, len(data)} {
		key := strconv.Itoa(size)
		s.is(s.store.Reveal(s.ctx, s.stage(key, string(data[:size]))), nil)
		if got, _, err := s.store.Get(s.ctx, key); err != nil || !bytes.Equal(got, data[:size]) {
			s.Fatalf("an upload of %d bytes came back as %d other ones, %v", size, len(got), err)
		}
	}
}

func (s suite) cancelledRequestsFail() {
	s.create("a", "")
	ctx, cancel := context.WithCancel(s.ctx)
	cancel()
	_, err := collect(s.store.List(ctx, storage.ListOptions{}), -1)
	s.is(err, context.Canceled)
	s.is(s.store.Delete(ctx, "a", "b"), context.Canceled)
	_, err = s.store.Create(ctx, "b", nil)
	s.is(err, context.Canceled)
	s.is(err, storage.ErrRefused)
	s.lists(storage.ListOptions{}, "a")
}
