"""Hosts and host groups from Zabbix 7. Set ZABBIX_URL, such as https://example.com/zabbix, and ZABBIX_TOKEN."""

from beam_rda.inventory import BaseExtractor, BaseRemoteSystem, from_api

ROOT = "zb.root"


class Zabbix(BaseRemoteSystem):
    def get(self, kind, **params):
        """Its methods have no pages: one reply holds every object."""
        return from_api(
            {
                "url": "${ZABBIX_URL}/api_jsonrpc.php",
                "headers": {"Authorization": "Bearer ${ZABBIX_TOKEN}"},
                "body": {"jsonrpc": "2.0", "id": 1, "method": f"{kind}.get", "params": params},
                "rows": "result",
            }
        )


@Zabbix.extractor
class Domains(BaseExtractor):
    name = "administrativedomain"
    data = ((ROOT, "Zabbix"),)


@Zabbix.extractor
class Groups(BaseExtractor):
    name = "resourcegroup"

    def iter_data(self):
        for group in self.system.get("hostgroup", output=["groupid", "name"]):
            yield {"id": group["groupid"], "name": group["name"]}


def address_of(host):
    """Each type of interface has a default one, and the agent's type comes first."""
    defaults = sorted((each for each in host["interfaces"] if each["main"] == "1"), key=lambda each: each["type"])
    return next((each["ip" if each["useip"] == "1" else "dns"] for each in defaults), None)


@Zabbix.extractor
class Hosts(BaseExtractor):
    name = "managedobject"

    def iter_data(self):
        related = {"selectInterfaces": ["main", "type", "useip", "ip", "dns"], "selectHostGroups": ["groupid"]}
        for host in self.system.get("host", output=["hostid", "host", "status"], **related):
            yield {
                "id": host["hostid"],
                "name": host["host"],
                "is_managed": host["status"] == "0",
                "administrative_domain": ROOT,
                "address": address_of(host),
                "static_service_groups": sorted(each["groupid"] for each in host["hostgroups"]),
            }
