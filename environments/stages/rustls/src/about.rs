//! What the library has, under the protocol's names.

use rustls::crypto::{SupportedKxGroup, aws_lc_rs as provider};
use rustls::{SignatureScheme, SupportedCipherSuite};

use crate::record::Record;

const SCHEMES: [(&str, SignatureScheme); 13] = [
    ("rsa_pss_rsae_sha256", SignatureScheme::RSA_PSS_SHA256),
    ("rsa_pss_rsae_sha384", SignatureScheme::RSA_PSS_SHA384),
    ("rsa_pss_rsae_sha512", SignatureScheme::RSA_PSS_SHA512),
    ("rsa_pkcs1_sha256", SignatureScheme::RSA_PKCS1_SHA256),
    ("rsa_pkcs1_sha384", SignatureScheme::RSA_PKCS1_SHA384),
    ("rsa_pkcs1_sha512", SignatureScheme::RSA_PKCS1_SHA512),
    ("ecdsa_secp256r1_sha256", SignatureScheme::ECDSA_NISTP256_SHA256),
    ("ecdsa_secp384r1_sha384", SignatureScheme::ECDSA_NISTP384_SHA384),
    ("ecdsa_secp521r1_sha512", SignatureScheme::ECDSA_NISTP521_SHA512),
    ("ed25519", SignatureScheme::ED25519),
    ("mldsa44", SignatureScheme::ML_DSA_44),
    ("mldsa65", SignatureScheme::ML_DSA_65),
    ("mldsa87", SignatureScheme::ML_DSA_87),
];

pub fn group_name(group: &dyn SupportedKxGroup) -> String {
    match group.name().as_str().unwrap_or("unknown") {
        "X25519" => "x25519".into(),
        hybrid if hybrid.contains("MLKEM") => hybrid.replace("secp", "SecP"),
        name => name.into(),
    }
}

pub fn cipher_name(cipher: SupportedCipherSuite) -> String {
    cipher.suite().as_str().unwrap_or("unknown").replace("TLS13_", "TLS_")
}

pub fn scheme_name(scheme: SignatureScheme) -> &'static str {
    SCHEMES.iter().find(|(_, each)| *each == scheme).map_or("unknown", |(name, _)| name)
}

pub fn group(name: &str) -> Option<&'static dyn SupportedKxGroup> {
    provider::ALL_KX_GROUPS.iter().copied().find(|group| group_name(*group).eq_ignore_ascii_case(name))
}

pub fn cipher(name: &str) -> Option<SupportedCipherSuite> {
    provider::ALL_CIPHER_SUITES.iter().copied().find(|cipher| cipher_name(*cipher) == name)
}

pub fn scheme(name: &str) -> Option<SignatureScheme> {
    SCHEMES.iter().find(|(each, _)| each.eq_ignore_ascii_case(name)).map(|(_, scheme)| *scheme)
}

/// The version of a package in the text of a Cargo.lock.
pub fn locked_version<'a>(lock: &'a str, package: &str) -> &'a str {
    let after = lock.split_once(&format!("name = \"{package}\"\nversion = \"")).map_or("", |(_, after)| after);
    after.split('"').next().unwrap_or_default()
}

/// The answer to `about`.
pub fn describe(features: &[&str]) -> Record {
    let lock = include_str!("../Cargo.lock");
    let build = format!(
        "{}, release profile; aws-lc-rs {} with AWS-LC {}",
        env!("PQLAB_RUSTC"),
        locked_version(lock, "aws-lc-rs"),
        aws_lc_rs::awslc_version()
    );
    let groups: Vec<_> = provider::ALL_KX_GROUPS.iter().map(|group| group_name(*group)).collect();
    let ciphers: Vec<_> = provider::ALL_CIPHER_SUITES.iter().map(|cipher| cipher_name(*cipher)).collect();
    let verifiable = provider::default_provider().signature_verification_algorithms.supported_schemes();
    let schemes: Vec<_> = verifiable.into_iter().map(scheme_name).collect();

    let mut about = Record::default();
    about.set("name", "rustls");
    about.set("version", locked_version(lock, "rustls"));
    about.set("build", build);
    about.set("groups", groups);
    about.set("schemes", schemes);
    about.set("ciphers", ciphers);
    about.set("features", features);
    about
}
