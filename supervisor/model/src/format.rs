//! Tells from a request's path which API it speaks.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    /// Messages, also as Vertex AI and Bedrock serve it.
    Anthropic,
    OpenAiChat,
    OpenAiResponses,
    Gemini,
}

impl Format {
    /// The format of a POST to `path` (no query), or None if it does not ask a model for an answer.
    pub fn of(path: &str) -> Option<Self> {
        // Only the end is looked at, because a gateway puts its own prefix before it.
        let (parent, last) = path.trim_end_matches('/').rsplit_once('/')?;
        if let Some((model, method)) = last.rsplit_once(':') {
            return match method {
                "generateContent" | "streamGenerateContent" => Some(Self::Gemini),
                // Vertex AI offers Anthropic's token counter as if it were a model.
                "rawPredict" | "streamRawPredict" if model != "count-tokens" => {
                    Some(Self::Anthropic)
                }
                _ => None,
            };
        }
        match last {
            "messages" if parent.ends_with("/v1") => Some(Self::Anthropic),
            "invoke" | "invoke-with-response-stream" if parent.contains("/model/") => {
                Some(Self::Anthropic)
            }
            "completions" if parent.ends_with("/chat") => Some(Self::OpenAiChat),
            "responses" => Some(Self::OpenAiResponses),
            _ => None,
        }
    }
}
