"""The names and extensions of issued certificates, in the syntax of OpenSSL's configuration."""

from typing import NamedTuple

from pqlab.measure.pki.credentials import SERVER_NAME


class Template(NamedTuple):
    subject: str
    extensions: list[str]


def _minimal_leaf(side: str) -> Template:
    name = f"{side}.pqlab.test"
    usage = ["keyUsage=critical,digitalSignature", f"extendedKeyUsage={side}Auth"]
    return Template(f"/CN={name}", [*usage, f"subjectAltName=DNS:{name}"])


_AUTHORITY = ["basicConstraints=critical,CA:TRUE", "keyUsage=critical,keyCertSign"]
MINIMAL = {
    "root": Template("/CN=pqlab root", _AUTHORITY),
    "intermediate": Template("/CN=pqlab intermediate", _AUTHORITY),
    "server": _minimal_leaf("server"),
    "client": _minimal_leaf("client"),
}

# An organisation-validated site. The count of its names brings a classical chain into the range of real ones.
_SITES = ["www", "api", "static", "images", "downloads", "accounts", "login", "checkout", "support", "status"]
_NAMES = [SERVER_NAME, "pqlab.test", *(f"{site}.pqlab.test" for site in _SITES)]
_COMPANY = "/C=US/ST=California/L=San Francisco/O=pqlab Example Services, Inc."
_CA_COMPANY = "/C=US/O=pqlab Example Trust Services LLC/OU=www.trust.pqlab.test"
_POLICIES = [
    "certificatePolicies=2.23.140.1.2.2,@policy",  # the CA/Browser Forum's "organisation validated"
    "[policy]",  # ends the section of extensions, so it comes last
    "policyIdentifier=1.3.6.1.4.1.32473.2.1",  # below the enterprise number for examples (RFC 5612)
    "CPS.1=https://www.trust.pqlab.test/repository/cps",
]


def _pointers(issuer: str) -> list[str]:
    """Where a client would find the issuer's certificate, and ask about revocation."""
    return [
        "authorityInfoAccess=OCSP;URI:http://ocsp.trust.pqlab.test,"
        f"caIssuers;URI:http://certificates.trust.pqlab.test/{issuer}.crt",
        f"crlDistributionPoints=URI:http://crl1.trust.pqlab.test/{issuer}.crl,"
        f"URI:http://crl2.trust.pqlab.test/{issuer}.crl",
    ]


WEB = {
    "root": Template(
        f"{_CA_COMPANY}/CN=pqlab Example Global Root G1",
        ["basicConstraints=critical,CA:TRUE", "keyUsage=critical,digitalSignature,keyCertSign,cRLSign"],
    ),
    "intermediate": Template(
        f"{_CA_COMPANY}/CN=pqlab Example Global G1 TLS Issuing CA 1",
        [
            "basicConstraints=critical,CA:TRUE,pathlen:0",
            "keyUsage=critical,digitalSignature,keyCertSign,cRLSign",
            "extendedKeyUsage=serverAuth,clientAuth",
            *_pointers("pqlabExampleGlobalRootG1"),
            *_POLICIES,
        ],
    ),
    "server": Template(
        f"{_COMPANY}/CN={SERVER_NAME}",
        [
            "basicConstraints=critical,CA:FALSE",
            "keyUsage=critical,digitalSignature",
            "extendedKeyUsage=serverAuth",
            "subjectAltName=" + ",".join(f"DNS:{name}" for name in _NAMES),
            *_pointers("pqlabExampleGlobalG1TLSIssuingCA1"),
            *_POLICIES,
        ],
    ),
    "client": MINIMAL["client"],
}

# The same site. A Merkle Tree Certificate names its issuer by a short identifier.
MERKLE = WEB | {"root": MINIMAL["root"]}
