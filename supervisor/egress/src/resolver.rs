//! The session's DNS server. It asks nobody: each name gets an address on which the worker listens.

use std::net::Ipv4Addr;
use std::sync::Arc;

use hickory_proto::op::{Message, MessageType, OpCode, ResponseCode};
use hickory_proto::rr::{RData, Record, RecordType};
use pinfold_policy::network::Host;
use tokio::net::UdpSocket;

use crate::capture;
use crate::session_network::SessionNetwork;

/// A name that has not been asked for lately loses its address.
const TIME_TO_LIVE: u32 = 5;

pub(crate) fn serve(session: &Arc<SessionNetwork>, socket: UdpSocket) {
    let owned = session.clone();
    session.spawn(async move {
        let mut packet = [0; 1232];
        while let Ok((length, client)) = socket.recv_from(&mut packet).await {
            if let Some(answer) = answer(&owned, &packet[..length]).await {
                // A client that gets no answer asks again.
                let _ = socket.try_send_to(&answer, client);
            }
        }
    });
}

pub(crate) async fn answer(session: &Arc<SessionNetwork>, packet: &[u8]) -> Option<Vec<u8>> {
    let request = Message::from_vec(packet).ok()?;
    let query =
        request.queries.first().filter(|_| request.metadata.message_type == MessageType::Query)?;
    let mut response = Message::response(request.metadata.id, OpCode::Query);
    response.metadata.recursion_desired = request.metadata.recursion_desired;
    response.metadata.recursion_available = true;
    response.add_query(query.clone());

    match query.name().to_ascii().parse() {
        Ok(Host::Name(name)) if query.query_type() == RecordType::A => {
            let address = match name.as_str().rsplit('.').next() {
                Some("localhost") => Ipv4Addr::LOCALHOST,
                _ => capture::address_of(session, Host::Name(name)).await,
            };
            let record =
                Record::from_rdata(query.name().clone(), TIME_TO_LIVE, RData::A(address.into()));
            response.add_answer(record);
        }
        // The name exists, with no record of that type.
        Ok(Host::Name(name)) if !name.as_str().ends_with(".arpa") => {}
        _ => response.metadata.response_code = ResponseCode::NXDomain,
    }
    response.to_vec().ok()
}
