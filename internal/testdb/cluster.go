package testdb

import (
	"fmt"
	"net"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
)

// NewGalera starts a durable MariaDB Galera cluster. The first node founds it,
// so only the others may be restarted.
func NewGalera(tb testing.TB, size int) []*Server {
	tb.Helper()
	providers, _ := filepath.Glob("/usr/lib*/galera*/libgalera_smm.so")
	if len(providers) == 0 {
		Check(tb, fmt.Errorf("the Galera library is %w: apt-get install galera-4 rsync", ErrNotInstalled))
	}
	freeAddr := func() string { return net.JoinHostPort(loopback, freePort()) }
	var nodes []*Server
	var peers []string
	for range size {
		own := freeAddr()
		nodes = append(nodes, NewServer(tb, MariaDB, Options{Durable: true, Settings: []string{
			"wsrep_on=ON", "wsrep_provider=" + providers[0], "binlog_format=ROW", "innodb_autoinc_lock_mode=2",
			"wsrep_cluster_address=gcomm://" + strings.Join(peers, ","), "wsrep_node_address=" + own,
			"wsrep_sst_method=rsync", "wsrep_sst_receive_address=" + freeAddr(),
			"wsrep_provider_options=gcache.size=64M;gmcast.listen_addr=tcp://" + own + ";ist.recv_addr=" + freeAddr(),
		}}))
		peers = append(peers, own)
	}
	return nodes
}

// NewRedisCluster starts a durable Redis Cluster of masters.
func NewRedisCluster(tb testing.TB, size int) []*Server {
	tb.Helper()
	const slots = 16384
	var nodes []*Server
	for i := range size {
		bus := freePort()
		node := NewServer(tb, Redis, Options{Durable: true, Settings: []string{"cluster-enabled=yes", "cluster-port=" + bus}})
		nodes = append(nodes, node)
		node.command(tb, "CLUSTER", "SET-CONFIG-EPOCH", i+1)
		node.command(tb, "CLUSTER", "ADDSLOTSRANGE", slots*i/size, slots*(i+1)/size-1)
		for _, earlier := range nodes[:i] {
			earlier.command(tb, "CLUSTER", "MEET", loopback, node.port, bus)
		}
	}
	deadline := time.Now().Add(startTimeout)
	for _, node := range nodes {
		for !strings.Contains(node.command(tb, "CLUSTER", "INFO"), "cluster_state:ok") {
			if time.Now().After(deadline) {
				tb.Fatal("the Redis Cluster did not form")
			}
			time.Sleep(pollInterval)
		}
	}
	return nodes
}

func (s *Server) command(tb testing.TB, args ...any) (answer string) {
	tb.Helper()
	Check(tb, s.Admin().withRedis(func(client *redis.Client) (err error) {
		answer, err = client.Do(tb.Context(), args...).Text()
		return err
	}))
	return answer
}

// Taking the connections in turn exposes any state that is left in a session.
const pgBouncerConfig = `[databases]
* = host=%[1]s port=%[2]s user=postgres
[pgbouncer]
listen_addr = %[1]s
listen_port = %[3]s
unix_socket_dir =
auth_type = any
pool_mode = transaction
server_round_robin = 1
server_idle_timeout = 2
max_client_conn = 300
`

// NewPgBouncer starts PgBouncer in transaction mode, for all databases of a server.
func NewPgBouncer(tb testing.TB, postgres *Server) *Server {
	tb.Helper()
	return NewServer(tb, &Engine{
		name: "PgBouncer", program: "pgbouncer", install: "apt-get install pgbouncer", folders: systemFolders, stopSignal: "KILL",
		driver: driverPostgres, dsnFormat: Postgres.dsnFormat + "&default_query_exec_mode=exec",
		commands: func(program string, s *Server) (prepare, serve []string) {
			config := fmt.Sprintf(pgBouncerConfig, loopback, postgres.port, s.port)
			return []string{"sh", "-c", `printf %s "$0" > pgbouncer.ini`, config}, []string{program, "pgbouncer.ini"}
		},
	}, Options{})
}
