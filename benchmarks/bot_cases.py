"""For each bot: its step, the same in pandas, and where SQL can say it, the same in DuckDB.

The pandas code changes `df`, and the SQL reads `t`. Dictionaries are in the folder `$data`.
"""

from typing import NamedTuple


class Case(NamedTuple):
    step: str
    pandas: str | None
    sql: str | None = None
    random: bool = False
    """Only the count of rows can be compared."""


def _add(*expressions: str) -> str:
    return f"SELECT *, {', '.join(expressions)} FROM t"


def _replace(expression: str) -> str:
    return f"SELECT * REPLACE ({expression}) FROM t"


def _filter(step: str) -> Case:
    return Case(
        f"{step} status >= 500 and host != 'web1'",
        "df = df[(df.status >= 500) & (df.host != 'web1')]",
        "FROM t WHERE status >= 500 AND host != 'web1'",
    )


def _fixnull(step: str) -> Case:
    return Case(
        f"{step} columns = user & value = nobody",
        "df['user'] = df.user.fillna('nobody')",
        _replace("coalesce(user, 'nobody') AS user"),
    )


_KINDS = {
    "bytes": "n",
    "details": "s",
    "host": "s",
    "id": "n",
    "ip": "s",
    "message": "s",
    "status": "n",
    "time": "s",
    "user": "s",
}
_SHA = (
    "sha256(concat('rda1', "
    + ", ".join(f"'\x1e{name}\x1f{kind}' || \"{name}\"" for name, kind in _KINDS.items())
    + "))"
)
_CHECKSUMS = f"""
text = 'rda1'
for name, kind in {_KINDS}.items():
    text = text + (f'\x1e{{name}}\x1f{{kind}}' + df[name].astype('str')).fillna('')
df['rda_row_checksum'] = text.map(lambda each: hashlib.sha256(each.encode()).hexdigest())
"""
_PAIRS = r"verb=(?P<verb>\w+) path=(?P<path>\S+) took=(?P<took>\S+)"
_PAIRS_SQL = _add(f"unnest(regexp_extract(message, '{_PAIRS}', ['verb', 'path', 'took']))")
_HIST = "df = df.assign(time=pd.to_datetime(df.time, utc=True))"
_BIN = "time_bucket(INTERVAL 1 HOUR, time::TIMESTAMP) AS time, count(*) AS count"
RULES = [(500 + at % 2 * 3, f"web{at}", at * 100) for at in range(200)]
NETWORKS = [(f"10.20.{at}.0/24", f"lab{at}") for at in range(0, 256, 2)] + [
    ("10.0.0.0/8", "office"),
    ("198.18.0.0/15", "test"),
]
_SAME = "FROM t"
_TWICE = "FROM t UNION ALL FROM t"

CASES: dict[str, Case] = {
    "files:loadfile": Case(
        "@files:loadfile filename = '$input.csv'",
        "df = pd.read_csv(f'{source}.csv')",
        "FROM read_csv('$input.csv', types={'time': 'VARCHAR'})",
    ),
    "files:savefile": Case("*dm:filter *", "", _SAME),
    "dm:save": Case("@dm:save name = saved", "df.to_parquet(f'{target}.saved', compression='zstd')"),
    "dm:recall": Case("@dm:recall name = events", "", _SAME),
    "dm:concat": Case("@dm:concat names = 'events.*'", "df = pd.concat([df, pd.read_parquet(source)])", _TWICE),
    "dm:concat-input-dataset": Case(
        "@dm:concat-input-dataset names = events", "df = pd.concat([df, pd.read_parquet(source)])", _TWICE
    ),
    "dm:diff": Case(
        "*dm:filter status != 404 --> @dm:diff base_dataset = events & key_cols = id --> *dm:filter * GET id",
        "new = df[df.status != 404]\nboth = pd.read_parquet(source).merge(new, 'outer', indicator=True)\n"
        "df = both.loc[both._merge != 'both', ['id']].drop_duplicates()",
    ),
    "dm:empty": Case("@dm:empty --> @dm:addrow id = 1", "df = pd.DataFrame({'id': [1]})"),
    "dm:addrow": Case(
        "@dm:addrow id = -1",
        "df = pd.concat([df, pd.DataFrame({'id': [-1]})])",
        "FROM t UNION ALL BY NAME SELECT -1 AS id",
    ),
    "dm:head": Case("@dm:head", "df = df.head(10)", "FROM t LIMIT 10"),
    "dm:tail": Case("@dm:tail", "df = df.tail(10)", "FROM t OFFSET (SELECT count(*) - 10 FROM t)"),
    "dm:sample": Case(
        "@dm:sample n = 0.1", "df = df.sample(frac=0.1)", "FROM t USING SAMPLE 10 PERCENT (reservoir)", random=True
    ),
    "dm:sort": Case(
        "@dm:sort columns = 'host,bytes'",
        "df = df.sort_values(['host', 'bytes'], kind='stable')",
        "FROM t ORDER BY host, bytes, id",
    ),
    "dm:dedup": Case(
        "@dm:dedup columns = 'ip,host'",
        "df = df.drop_duplicates(['ip', 'host'])",
        "FROM t WHERE id IN (SELECT min(id) FROM t GROUP BY ip, host)",
    ),
    "dm:dropnull": Case(
        "@dm:dropnull columns = user", "df = df.dropna(subset='user')", "FROM t WHERE user IS NOT NULL"
    ),
    "dm:filter": _filter("*dm:filter"),
    "dm:safe-filter": _filter("*dm:safe-filter"),
    "dm:time-filter": Case(
        "*dm:time-filter time after '2026-03-01 00:05'",
        "df = df[pd.to_datetime(df.time) > '2026-03-01 00:05']",
        "FROM t WHERE time::TIMESTAMP > '2026-03-01 00:05'",
    ),
    "dm:filter-using-dict": Case(
        "@dm:filter-using-dict dict = '$data/hosts.csv' & src_key_cols = host",
        "df = df[df.host.isin(pd.read_csv(f'{data}/hosts.csv').host)]",
        "FROM t SEMI JOIN '$data/hosts.csv' USING (host)",
    ),
    "dm:explode": Case(
        "@dm:explode column = time & sep = ' '",
        "df = df.assign(time=df.time.str.split(' ')).explode('time')",
        _replace("unnest(string_split(time, ' ')) AS time"),
    ),
    "dm:implode": Case(
        "@dm:implode key_columns = ip & merge_columns = host & dedup_merge_values = no",
        "df = df.groupby('ip', sort=False).host.agg(','.join).reset_index()",
        "SELECT ip, string_agg(host, ',' ORDER BY id) AS host FROM t GROUP BY ip",
    ),
    "dm:explode-json": Case(
        "@dm:explode-json column = details --> @dm:selectcolumns exclude = details",
        "df = df.join(pd.DataFrame(list(map(json.loads, df.pop('details')))))",
        "SELECT * EXCLUDE details, (details->>'retries')::INT AS retries, details->>'zone' AS zone FROM t",
    ),
    "dm:eval": Case(
        '@dm:eval kb = "bytes // 1024" & '
        """label = "host.upper() + ':' + ip.split('.')[-1] if status >= 500 else 'ok'" """,
        "df['kb'] = df.bytes // 1024\ndf['label'] = (df.host.str.upper() + ':' + "
        "df.ip.str.split('.').str[-1]).where(df.status >= 500, 'ok')",
        _add("bytes // 1024 AS kb", "if(status >= 500, upper(host) || ':' || split_part(ip, '.', -1), 'ok') AS label"),
    ),
    "dm:map": Case(
        "@dm:map from = message & to = hash & func = md5",
        "df['hash'] = df.message.map(lambda each: hashlib.md5(each.encode()).hexdigest())",
        _add("md5(message) AS hash"),
    ),
    "dm:add-missing-columns": Case(
        "@dm:add-missing-columns columns = zone & value = a", "df['zone'] = 'a'", _add("'a' AS zone")
    ),
    "dm:drop-null-columns": Case("@dm:drop-null-columns percent = 5", "df = df.loc[:, df.isna().mean() < 0.05]"),
    "dm:mergecolumns": Case(
        "@dm:mergecolumns include = 'host|ip' & to = who",
        "df['who'] = df.host + ' ' + df.ip",
        _add("concat_ws(' ', host, ip) AS who"),
    ),
    "dm:fixcolumns": Case("@dm:fixcolumns", r"df.columns = df.columns.str.replace(r'\W', '_', regex=True)"),
    "dm:fixnull": _fixnull("@dm:fixnull"),
    "dm:fixnull-regex": _fixnull("@dm:fixnull-regex"),
    "dm:rename-columns": Case(
        "@dm:rename-columns node = host",
        "df = df.rename(columns={'host': 'node'})",
        "SELECT * RENAME host AS node FROM t",
    ),
    "dm:replace-data": Case(
        r"@dm:replace-data columns = message & expr = '\d+' & replace = N",
        r"df['message'] = df.message.str.replace(r'\d+', 'N', regex=True)",
        _replace(r"regexp_replace(message, '\d+', 'N', 'g') AS message"),
    ),
    "dm:selectcolumns": Case(
        "@dm:selectcolumns include = 'id|host'", "df = df.filter(regex='^(id|host)')", "SELECT id, host FROM t"
    ),
    "dm:to-type": Case(
        "@dm:to-type columns = bytes & type = str --> @dm:eval bytes = \"bytes + 'B'\"",
        "df['bytes'] = df.bytes.astype('str') + 'B'",
        _replace("bytes || 'B' AS bytes"),
    ),
    "dm:change-time-format": Case("@dm:change-time-format columns = time", _HIST, _replace("time::TIMESTAMP AS time")),
    "dm:transpose": Case(
        "@dm:head n = 1000 --> *dm:filter * GET ip, host --> @dm:transpose",
        "df = df.head(1000)[['ip', 'host']].T.rename(columns=str).reset_index(names='column')",
    ),
    "dm:grok": Case(
        "@dm:grok column = message & pattern = 'verb=%{WORD:verb} path=%{NOTSPACE:path} "
        "took=%{NOTSPACE:took}' & action = fail",
        f"df = df.join(df.message.str.extract({_PAIRS!r}))",
        _PAIRS_SQL,
    ),
    "dm:extract": Case(
        f"@dm:extract columns = message & expr = '{_PAIRS}'",
        f"df = df.join(df.message.str.extract({_PAIRS!r}))",
        _PAIRS_SQL,
    ),
    "dm:parse-kv": Case(
        "@dm:parse-kv column = message",
        r"df = df.join(pd.DataFrame([dict(re.findall(r'(\w+)=(\S*)', each)) for each in df.message]))",
    ),
    "dm:enrich": Case(
        "@dm:enrich dict = '$data/hosts.csv' & src_key_cols = host",
        "df = df.merge(pd.read_csv(f'{data}/hosts.csv'), how='left')",
        "FROM t LEFT JOIN '$data/hosts.csv' USING (host)",
    ),
    "dm:enrich-using-ip-cidr": Case(
        "@dm:enrich-using-ip-cidr dict = '$data/sites.csv' & src_ip_col = ip",
        """
sites = sorted(((ipaddress.ip_network(cidr), site) for cidr, site in NETWORKS), key=lambda pair: -pair[0].prefixlen)
numbers = df.ip.map({ip: int(ipaddress.ip_address(ip)) for ip in df.ip.unique()})
found = np.select([numbers.between(int(net[0]), int(net[-1])) for net, _ in sites], range(len(sites)), -1)
df['site'] = pd.Categorical.from_codes(found, [site for _, site in sites])""",
    ),
    "dm:enrich-using-rule-dict": Case(
        "@dm:enrich-using-rule-dict dict = '$data/rules.csv'",
        "found = np.select([(df.status == s) & (df.host == h) & (df.bytes > b) for s, h, b in "
        "RULES], range(len(RULES)), -1)\n"
        "df['level'] = pd.Series(found).where(found >= 0)",
        _add(
            "CASE "
            + " ".join(
                f"WHEN status = {s} AND host = '{h}' AND bytes > {b} THEN {at}" for at, (s, h, b) in enumerate(RULES)
            )
            + " END AS level"
        ),
    ),
    "geomap:lookup": Case(
        "@geomap:lookup ipaddress_column = ip & city_db = '$city_db' --> @dm:selectcolumns exclude = 'geo_(?!city)'",
        "reader = __import__('maxminddb').open_database(os.environ['RDA_CITY_DB'])\n"
        "df['geo_city_name'] = df.ip.map({ip: "
        "(reader.get(ip) or {}).get('city', {}).get('names', {}).get('en') for ip in df.ip.unique()}).astype('str')",
    ),
    "dm:add-checksum": Case("@dm:add-checksum", _CHECKSUMS, _add(f"{_SHA} AS rda_row_checksum")),
    "dm:verify-checksum": Case(
        "@dm:add-checksum --> @dm:verify-checksum",
        f"{_CHECKSUMS}\nfirst = df.rda_row_checksum{_CHECKSUMS}\nassert first.equals(df.rda_row_checksum)",
    ),
    "dm:check-columns": Case("@dm:check-columns must_contain = host", "assert 'host' in df"),
    "dm:validate-data": Case(
        "@dm:validate-data schema = '$data/schema.json'",
        "valid = "
        "__import__('jsonschema_rs').validator_for(json.load(open(f'{data}/schema.json'))).is_valid\n"
        "assert all(map(valid, df.fillna({'user': ''}).to_dict('records')))",
    ),
    "dm:check-integrity": Case(
        "@dm:check-integrity dict = '$data/limits.csv'",
        r"assert df.status.between(100, 599).all() and df.host.str.fullmatch(r'web\d+').all()",
    ),
    "dm:mask": Case(
        "@dm:mask columns = ip & pos = 3",
        "df['ip'] = df.ip.map(lambda ip: ip[:3].ljust(len(ip), '*'))",
        _replace("rpad(left(ip, 3), length(ip)::INT, '*') AS ip"),
    ),
    "dm:pseudonymize": Case(
        "@dm:pseudonymize columns = ip & secret_env = RDA_SECRET",
        "df['ip'] = df.ip.map({ip: hmac.digest(b'key', ip.encode(), 'sha256').hex()[:32] for ip in df.ip.unique()})",
    ),
    "dm:redact": Case(
        "@dm:redact columns = ip & kinds = ip",
        r"df['ip'] = df.ip.str.replace(r'\d+\.\d+\.\d+\.\d+', lambda found: '*' * len(found[0]), regex=True)",
    ),
    "dm:copy-columns": Case("@dm:copy-columns from = host & to = node", "df['node'] = df.host", _add("host AS node")),
    "dm:manipulate-string": Case(
        "@dm:manipulate-string from = message & to = loud & func = upper",
        "df['loud'] = df.message.str.upper()",
        _add("upper(message) AS loud"),
    ),
    "dm:string-to-columns": Case(
        "@dm:string-to-columns from = time & to = 'day,clock' & seps = ' '",
        "df[['day', 'clock']] = df.time.str.split(' ', expand=True)",
        _add("split_part(time, ' ', 1) AS day", "split_part(time, ' ', 2) AS clock"),
    ),
    "dm:to-json": Case(
        "@dm:to-json output_column = doc & include_columns = 'host,status' & keep_original_columns = yes",
        "df['doc'] = df[['host', 'status']].to_json(orient='records', lines=True).splitlines()",
        _add("to_json({'host': host, 'status': status})::VARCHAR AS doc"),
    ),
    "dm:melt": Case(
        "@dm:melt id_cols = id & value_cols = 'host,ip'",
        "df = df.melt('id', ['host', 'ip'])",
        "UNPIVOT (SELECT id, host, ip FROM t) ON host, ip INTO NAME variable VALUE value",
    ),
    "dm:recall-query": _filter("@dm:recall-query name = events & query =")._replace(
        step="""@dm:recall-query name = events & query = "status >= 500 and host != 'web1'" """
    ),
    "dm:metadata": Case("@dm:metadata", None),
    "dm:sleep": Case("@dm:sleep seconds = 0", None),
    "dm:gc": Case("@dm:gc", None),
    "dm:set-tracing-context": Case("@dm:set-tracing-context job = one", None),
    "dm:hist": Case(
        "@dm:hist timestamp = time & interval = 1h",
        f"{_HIST}.resample('1h', on='time').size().reset_index(name='count')",
        f"SELECT {_BIN} FROM t GROUP BY 1",
    ),
    "dm:hist-groupby": Case(
        "@dm:hist-groupby timestamp = time & interval = 1h & groupby = status",
        f"{_HIST}.groupby(['status', pd.Grouper(key='time', freq='1h')]).size().reset_index(name='count')",
        f"SELECT {_BIN}, status FROM t GROUP BY 1, 3",
    ),
    "dm:groupby": Case(
        "*dm:filter * GET ip, bytes --> @dm:groupby columns = ip & agg = sum",
        "df = df.groupby('ip').bytes.sum().reset_index()",
        "SELECT ip, sum(bytes)::BIGINT AS bytes FROM t GROUP BY ip ORDER BY ip",
    ),
    # These wait on a server or a model, so they are timed alone, on the first rows.
    "dm:dns-ip-to-name": Case(
        "@dm:head n = 2000 --> @dm:dns-ip-to-name from_cols = ip & to_cols = name & nameserver = '$nameserver'", None
    ),
    "dm:dns-name-to-ip": Case(
        "@dm:head n = 2000 --> @dm:dns-name-to-ip from_cols = host & to_cols = ip & nameserver = '$nameserver'", None
    ),
    "nlp:extract-keywords": Case("@nlp:extract-keywords description_col = message", None),
    "nlp:extract-named-entities": Case(
        "@dm:head n = 100 --> @nlp:extract-named-entities description_col = message", None
    ),
    "nlp:analyze-sentiment": Case("@dm:head n = 100 --> @nlp:analyze-sentiment description_col = message", None),
    "nlp:summarize": Case("@dm:head n = 20 --> @nlp:summarize description_col = message", None),
}
