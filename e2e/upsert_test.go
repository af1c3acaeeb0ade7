package e2e

import (
	"maps"
	"testing"
)

var accountTypes = types{"id": "bigint", "kind": "string", "version": "bigint", "price": "decimal(9,2)", "shelf": "string"}

const accountHeader = "id,kind,version,price,shelf\n"

func accountQuery(values string) string {
	return "SELECT bigint(a) id, b kind, bigint(c) version, cast(d AS decimal(9,2)) price, e shelf FROM VALUES " + values + " v(a, b, c, d, e)"
}

// upsertInTurns has Spark and us change the same rows of a table that holds keys 1 to 3, at version 1.
func upsertInTurns(t *testing.T, p place, s *spark, with options) {
	p.load(t, "ours.csv", accountHeader+"1,a,2,1.25,left\n4,a,2,4.25,top shelf\n")
	s.append(t, p, accountQuery("(2, 'a', 3, 2.75, 'left'), (4, 'a', 3, 4.75, 'top shelf'), (5, 'a', 3, 5.75, 'right')"), with)
	// The older version of key 2 must lose.
	p.load(t, "ours.csv", accountHeader+"5,a,4,5.05,right\n2,a,1,0.01,left\n")
	p.holds(t, tableOf(t, accountTypes, `
		{"id":1,"kind":"a","version":2,"price":"1.25","shelf":"left"}
		{"id":2,"kind":"a","version":3,"price":"2.75","shelf":"left"}
		{"id":3,"kind":"a","version":1,"price":"3.5","shelf":"right"}
		{"id":4,"kind":"a","version":3,"price":"4.75","shelf":"top shelf"}
		{"id":5,"kind":"a","version":4,"price":"5.05","shelf":"right"}`))
	p.do(t, "verify")
}

func upsertOptions(key string) options {
	return options{
		"hoodie.datasource.write.operation":           "upsert",
		"hoodie.datasource.write.recordkey.field":     key,
		"hoodie.datasource.write.precombine.field":    "version",
		"hoodie.datasource.write.partitionpath.field": "shelf",
	}
}

func TestSparkUpsertsIntoOurTable(t *testing.T) {
	inBothSparks(t, func(t *testing.T, s *spark) {
		for _, key := range []string{"id", "id,kind"} {
			t.Run(key, func(t *testing.T) {
				p := inFolder(t)
				p.load(t, "first.csv", accountHeader+"1,a,1,1.50,left\n2,a,1,2.50,left\n3,a,1,3.50,right\n",
					"--schema", "price decimal(9,2)", "--key", key, "--order-by", "version", "--partition-by", "shelf")
				upsertInTurns(t, p, s, upsertOptions(key))
			})
		}
	})
}

func TestWeUpsertIntoSparksTable(t *testing.T) {
	inBothSparks(t, func(t *testing.T, s *spark) {
		// Between them the releases cover a simple key and a complex one.
		with := upsertOptions(map[*spark]string{oldSpark: "id", newSpark: "id,kind"}[s])
		maps.Copy(with, options{
			"hoodie.metadata.enable":                          "false",
			"hoodie.write.table.version":                      "6",
			"hoodie.datasource.write.hive_style_partitioning": "true",
		})
		p := inFolder(t)
		s.append(t, p, accountQuery("(1, 'a', 1, 1.5, 'left'), (2, 'a', 1, 2.5, 'left'), (3, 'a', 1, 3.5, 'right')"), with)
		upsertInTurns(t, p, s, with)
	})
}

func TestSparksCleanerHonoursOurSavepoint(t *testing.T) {
	inBothSparks(t, func(t *testing.T, s *spark) {
		p, with := inFolder(t), upsertOptions("id")
		saved := p.load(t, "first.csv", accountHeader+"1,a,1,1.50,left\n",
			"--schema", "price decimal(9,2)", "--key", "id", "--order-by", "version", "--partition-by", "shelf").Commits[0]
		p.do(t, "savepoint")
		p.load(t, "second.csv", accountHeader+"1,a,2,2.50,left\n")
		p.do(t, "services", "--once")
		maps.Copy(with, options{"hoodie.cleaner.policy": "KEEP_LATEST_FILE_VERSIONS", "hoodie.cleaner.fileversions.retained": "1"})
		s.append(t, p, accountQuery("(1, 'a', 3, 3.5, 'left')"), with)
		if log := p.log(t); log[len(log)-1].Action != "clean" {
			t.Fatalf("Spark did not clean: %+v", log)
		}
		p.do(t, "restore", "--to", saved, "--yes")
		p.holds(t, tableOf(t, accountTypes, `{"id":1,"kind":"a","version":1,"price":"1.5","shelf":"left"}`))
	})
}
