"""Access logs to clean, masked Parquet, and a histogram of the requests by hour. Other options go to Beam."""

import argparse
from pathlib import Path
from typing import Any

import beam_rda as rda

SAMPLE = Path(__file__).with_name("sample")


def steps(logs: str, statuses: str, sites: str, output: str) -> list[Any]:
    return [
        rda.LoadFile(logs),
        rda.Grok(column="raw", pattern="%{COMBINEDAPACHELOG}"),
        rda.ChangeTimeFormat(columns=["timestamp"], from_format="%d/%b/%Y:%H:%M:%S %z", to_format="timestamp"),
        rda.ToType(columns=["response", "bytes"], type="int"),
        rda.Filter(
            "meta_grok_message is null and verb is not 'HEAD'"
            " GET timestamp, clientip, verb, request, httpversion, response, bytes, referrer, agent"
        ),
        rda.Dedup(),
        rda.Enrich(dict=statuses, src_key_cols=["response"], dict_key_cols=["code"], enrich_cols=["meaning"]),
        rda.EnrichUsingIpCidr(dict=sites, src_ip_col="clientip", enrich_cols=["site"]),
        rda.Mask(columns=["clientip"], pos=3),
        rda.AddChecksum(),
        rda.SaveFile(output),
        rda.Hist(timestamp="timestamp", interval="1h"),
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("--input", default=str(SAMPLE / "access.log"), help="a path, glob or URL (default: a sample)")
    parser.add_argument("--statuses", default=str(SAMPLE / "statuses.csv"), help="a dictionary with code and meaning")
    parser.add_argument("--sites", default=str(SAMPLE / "sites.csv"), help="a dictionary with cidr and site")
    parser.add_argument("--output", default="out/access/", help="a folder, or a .parquet file (default: %(default)s)")
    parser.add_argument("--rejects", help="put the rows that fail a step here, and go on")
    given, options = parser.parse_known_args()
    rda.main(lambda: steps(given.input, given.statuses, given.sites, given.output), options, given.rejects)


if __name__ == "__main__":
    main()
