use std::fs;

use super::*;

fn target(url: &str, discovery: Discovery) -> Arc<Target> {
    Arc::new(Target { discovery: Some(discovery), ..Target::new("t".into(), url.parse().unwrap()) })
}

fn names(listing: &Listing, target: &Arc<Target>) -> String {
    listing.replicas(target).iter().map(|replica| &*replica.name).collect::<Vec<_>>().join(" ")
}

fn resolved(addresses: &[&str]) -> Listing {
    let members = dns::of_addresses(addresses.iter().map(|address| address.parse().unwrap()).collect(), 443);
    after(Ok(members), &Listing::default())
}

fn after(found: Result<Vec<Member>, Failure>, last: &Listing) -> Listing {
    let mut next = Listing::default();
    next.take(Source::Name { host: "pods".into(), port: 443 }, found, last);
    next
}

#[test]
fn each_address_of_a_name_is_a_replica_that_keeps_the_name_for_tls() {
    let pods = target("https://pods", Discovery::Dns);
    let listing = resolved(&["192.0.2.2", "2001:db8::1", "192.0.2.1", "192.0.2.2"]);
    assert_eq!(names(&listing, &pods), "192.0.2.1:443 192.0.2.2:443");
    for replica in listing.replicas(&pods) {
        assert_eq!((&replica.url, replica.address), (&pods.url, replica.name.parse().ok()));
    }
    assert_eq!(names(&resolved(&["2001:db8::1", "2001:db8::2"]), &pods), "[2001:db8::1]:443 [2001:db8::2]:443");
    assert_eq!(names(&listing, &target("https://others", Discovery::Dns)), "");
}

#[test]
fn a_name_that_is_gone_loses_its_addresses_and_one_that_fails_keeps_them() {
    for (is_gone, want) in [(true, ""), (false, "192.0.2.1:443")] {
        let listing = after(Err(Failure { cause: "no".into(), is_gone }), &resolved(&["192.0.2.1"]));
        assert_eq!((&*names(&listing, &target("https://pods", Discovery::Dns)), listing.error.is_some()), (want, true));
    }
}

#[tokio::test]
async fn a_file_that_is_broken_or_hangs_keeps_its_list_while_the_others_are_followed() {
    let dir = tempfile::tempdir().unwrap();
    let (a, b) = (dir.path().join("a.yml"), dir.path().join("b.yml"));
    let pods = target("http://pods", Discovery::Files(vec![dir.path().join("*.yml")]));
    fs::write(&a, "- targets: [a:1]").unwrap();
    let mut listing = Listing::default().look_up(&pods).await;
    for (fault, port) in [Some("[{"), Some(""), Some("- targets: ['a b/c']"), None].into_iter().zip(1..) {
        fs::remove_file(&a).unwrap();
        match fault {
            Some(text) => fs::write(&a, text).unwrap(),
            None => assert!(std::process::Command::new("mkfifo").arg(&a).status().unwrap().success()),
        }
        fs::write(&b, format!("- targets: [b:{port}]")).unwrap();
        listing = listing.look_up(&pods).await;
        assert_eq!(names(&listing, &pods), format!("a:1 b:{port}"));
        assert!(listing.error.as_ref().is_some_and(|error| error.contains("a.yml")), "{listing:?}");
    }
    fs::remove_file(&a).unwrap();
    listing = listing.look_up(&pods).await;
    assert_eq!((&*names(&listing, &pods), &listing.error), ("b:4", &None));
}
