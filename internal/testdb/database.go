package testdb

import (
	"context"
	"crypto/rand"
	"database/sql"
	"fmt"
	"net/url"
	"strings"

	"github.com/go-sql-driver/mysql"
	_ "github.com/jackc/pgx/v5/stdlib" // registers "pgx"
	"github.com/redis/go-redis/v9"
)

const (
	driverPostgres = "pgx"
	driverMySQL    = "mysql"
	driverRedis    = "redis"
)

// A Database says how to reach a database, as a user with all rights.
type Database struct {
	Driver string // "pgx" or "mysql" for sql.Open, or "redis"
	DSN    string // a URL, except in the MySQL driver's own form
	Addr   string // host:port
	Name   string
}

func parse(driver, dsn string) (Database, error) {
	if driver == driverMySQL {
		config, err := mysql.ParseDSN(dsn)
		if err != nil {
			return Database{}, err
		}
		return Database{Driver: driver, DSN: dsn, Addr: config.Addr, Name: config.DBName}, nil
	}
	address, err := url.Parse(dsn)
	if err != nil || address.Port() == "" {
		return Database{}, fmt.Errorf("testdb: the DSN for %s must be a URL with a host and a port", driver)
	}
	return Database{Driver: driver, DSN: dsn, Addr: address.Host, Name: strings.TrimPrefix(address.Path, "/")}, nil
}

// Via returns the same database at another address: a proxy, a pooler or
// another node of its cluster.
func (d Database) Via(addr string) Database {
	d.Addr = addr
	return d.withDSN()
}

// withDSN writes Addr and Name into the DSN, which parse has accepted.
func (d Database) withDSN() Database {
	if d.Driver == driverMySQL {
		config, _ := mysql.ParseDSN(d.DSN)
		config.Addr, config.DBName = d.Addr, d.Name
		d.DSN = config.FormatDSN()
		return d
	}
	address, _ := url.Parse(d.DSN)
	address.Host = d.Addr
	if d.Driver == driverPostgres {
		address.Path = "/" + d.Name
	}
	d.DSN = address.String()
	return d
}

func (d Database) create(ctx context.Context) (Database, error) {
	fresh := d
	fresh.Name = "idemgen_test_" + strings.ToLower(rand.Text()[:12])
	if d.Driver == driverRedis {
		return fresh, nil
	}
	return fresh.withDSN(), d.exec(ctx, "CREATE DATABASE "+fresh.Name)
}

func (d Database) drop(ctx context.Context, name string) error {
	switch d.Driver {
	case driverPostgres:
		return d.exec(ctx, "DROP DATABASE "+name+" WITH (FORCE)")
	case driverMySQL:
		return d.exec(ctx, "DROP DATABASE "+name)
	}
	return d.withRedis(func(client *redis.Client) error {
		keys := client.Scan(ctx, 0, name+"*", 1000).Iterator()
		for keys.Next(ctx) {
			if err := client.Unlink(ctx, keys.Val()).Err(); err != nil {
				return err
			}
		}
		return keys.Err()
	})
}

func (d Database) ping(ctx context.Context) error {
	if d.Driver == driverRedis {
		return d.withRedis(func(client *redis.Client) error { return client.Ping(ctx).Err() })
	}
	// A Galera node that has not joined yet answers statements that name no table.
	return d.exec(ctx, "SELECT 1 FROM information_schema.schemata")
}

func (d Database) exec(ctx context.Context, statement string) error {
	db, err := sql.Open(d.Driver, d.DSN)
	if err != nil {
		return err
	}
	defer func() { _ = db.Close() }()
	_, err = db.ExecContext(ctx, statement)
	return err
}

// holds runs a query that gives one boolean.
func (d Database) holds(ctx context.Context, query string) (holds bool, _ error) {
	db, err := sql.Open(d.Driver, d.DSN)
	if err != nil {
		return false, err
	}
	defer func() { _ = db.Close() }()
	err = db.QueryRowContext(ctx, query).Scan(&holds)
	return holds, err
}

func (d Database) withRedis(use func(*redis.Client) error) error {
	options, err := redis.ParseURL(d.DSN)
	if err != nil {
		return err
	}
	client := redis.NewClient(options)
	defer func() { _ = client.Close() }()
	return use(client)
}
