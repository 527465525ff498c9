// SPDX-License-Identifier: Apache-2.0

// Package suite tests laminad with containerd's own code. test_suite.py runs it.
package suite

import (
	"context"
	"fmt"
	"math/rand"
	"os"
	"os/exec"
	"path/filepath"
	"sort"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	api "github.com/containerd/containerd/api/services/snapshots/v1"
	"github.com/containerd/containerd/errdefs"
	"github.com/containerd/containerd/snapshots"
	"github.com/containerd/containerd/snapshots/overlay"
	"github.com/containerd/containerd/snapshots/proxy"
	"github.com/containerd/containerd/snapshots/testsuite"
	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"
)

// startLamina runs a service on a store of its own. Ending it checks that it exits cleanly.
func startLamina(ctx context.Context, root string) (snapshots.Snapshotter, func() error, error) {
	socket := filepath.Join(root, "socket")
	service := exec.Command("laminad", "--root", filepath.Join(root, "store"), "--bus", "none",
		"--snapshotter", socket)
	service.Stderr = os.Stderr
	if err := service.Start(); err != nil {
		return nil, nil, err
	}

	ctx, cancel := context.WithTimeout(ctx, 2*time.Minute)
	defer cancel()
	retry := grpc.ConnectParams{
		Backoff:           backoff.Config{BaseDelay: 10 * time.Millisecond, Multiplier: 1, MaxDelay: time.Second},
		MinConnectTimeout: time.Minute,
	}
	connection, err := grpc.DialContext(ctx, "unix://"+socket, grpc.WithInsecure(), grpc.WithBlock(),
		grpc.WithConnectParams(retry))
	if err != nil {
		return nil, nil, err
	}

	var once sync.Once
	var exit error
	stop := func() error {
		once.Do(func() {
			connection.Close()
			if exit = service.Process.Signal(syscall.SIGTERM); exit == nil {
				exit = service.Wait()
			}
		})
		return exit
	}
	return proxy.NewSnapshotter(api.NewSnapshotsClient(connection), "lamina"), stop, nil
}

// The suite takes the name for the kind of mounts to expect.
func TestLamina(t *testing.T) {
	testsuite.SnapshotterSuite(t, "overlayfs", startLamina)
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

var (
	keys   = []string{"a", "b/1 c", "é,\"x\"", "a.b", "sha256:12", "%41", "tab\tbed"}
	labels = []string{"a", "a.b", "io/x y"}
	values = []string{"", "a", "b/1 c", "é", "12", "active", "view", "committed"}
)

func pick(random *rand.Rand, choices []string) string {
	return choices[random.Intn(len(choices))]
}

func randomSelector(random *rand.Rand) string {
	field := pick(random, []string{"name", "parent", "kind", "other", "labels.a", "labels.a.b", `"labels"."a.b"`,
		`labels."io/x y"`, "labels"})
	operator := pick(random, []string{"==", "!="})
	switch random.Intn(5) {
	case 0:
		return field
	case 1:
		return field + operator + pick(random, []string{"a", "é", "12", "active", "sha256:12", "a.b"})
	case 2:
		return field + operator + strconv.QuoteToASCII(pick(random, append(values, keys...)))
	case 3:
		return field + " " + operator + " " + strconv.Quote(pick(random, append(values, keys...)))
	default:
		return field + "~=" + pick(random, []string{`^a`, `\d+$`, `"^$"`, `/b\/1/`, `|^.$|`, `(?i)VIEW|act`,
			`[[:space:]]`, `"\\pL{2,}"`})
	}
}

func randomFilters(random *rand.Rand) []string {
	filters := make([]string, random.Intn(3))
	for i := range filters {
		filters[i] = randomSelector(random)
		if random.Intn(2) == 0 {
			filters[i] += "," + randomSelector(random)
		}
	}
	return filters
}

func describe(info snapshots.Info) string {
	return fmt.Sprintf("%q %q %v %q", info.Name, info.Parent, info.Kind, info.Labels)
}

// step makes one random call, and describes its outcome.
func step(sn snapshots.Snapshotter, seed int64) string {
	ctx, random := context.Background(), rand.New(rand.NewSource(seed))
	key, other := pick(random, keys), pick(random, keys)
	parent := pick(random, []string{"", other})
	given := map[string]string{}
	for i := random.Intn(3); i > 0; i-- {
		given[pick(random, labels)] = pick(random, values)
	}

	var call string
	var seen []string
	var info snapshots.Info
	var err error
	switch random.Intn(10) {
	case 0, 1:
		call = "Prepare"
		_, err = sn.Prepare(ctx, key, parent, snapshots.WithLabels(given))
	case 2:
		call = "View"
		_, err = sn.View(ctx, key, parent, snapshots.WithLabels(given))
	case 3, 4:
		call = "Commit"
		// Where two things are wrong, either error will do.
		if info, err = sn.Stat(ctx, key); err == nil {
			if _, taken := sn.Stat(ctx, other); info.Kind == snapshots.KindActive || taken != nil {
				err = sn.Commit(ctx, other, key, snapshots.WithLabels(given))
			}
		}
	case 5:
		call = "Remove"
		err = sn.Remove(ctx, key)
	case 6:
		call = "Mounts"
		_, err = sn.Mounts(ctx, key)
	case 7:
		mask := []string{"labels.a", "labels.a.b", "labels", "parent"}[random.Intn(2):][:random.Intn(4)]
		call = fmt.Sprint("Update ", mask)
		if _, err = sn.Update(ctx, snapshots.Info{Name: key, Labels: given}, mask...); err == nil {
			info, err = sn.Stat(ctx, key)
		}
	default:
		filters := randomFilters(random)
		call = fmt.Sprintf("Walk %q", filters)
		err = sn.Walk(ctx, func(_ context.Context, info snapshots.Info) error {
			seen = append(seen, describe(info))
			return nil
		}, filters...)
		sort.Strings(seen)
	}

	if err != nil {
		return fmt.Sprintf("%s %q %q: %v", call, key, other, grpc.Code(errdefs.ToGRPC(err)))
	}
	return fmt.Sprintf("%s %q %q: %s %s", call, key, other, describe(info), strings.Join(seen, "; "))
}

// Random calls, with filters and masks, give what they give on containerd's own snapshotter.
func TestAgreesWithOverlayfs(t *testing.T) {
	lamina, stop, err := startLamina(context.Background(), t.TempDir())
	must(t, err)
	builtIn, err := overlay.NewSnapshotter(t.TempDir())
	must(t, err)

	for seed := int64(0); seed < 3000; seed++ {
		if got, want := step(lamina, seed), step(builtIn, seed); got != want {
			t.Fatalf("step %d:\n got %s\nwant %s", seed, got, want)
		}
	}
	must(t, builtIn.Close())
	must(t, stop())
}
