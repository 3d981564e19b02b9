# Model-written. The markup is described in __init__.py; a topic is an opening exchange and its follow-ups.
space: " "
reply_chars: [530, 650]
slots:
  product: "{kettle|desk lamp|blender|backpack|monitor|air fryer|office chair|vacuum cleaner|keyboard|tent|toaster|printer|rice cooker|hair dryer|bookcase|speaker|drill|humidifier|suitcase|router}"
  issue: "{arrived scratched|has a cracked corner|smells of burnt plastic|is missing a part|came in the wrong colour|rattles when moved|looks second-hand|has a loose seam}"
  city: "{Lisbon|Oslo|Prague|Vienna|Dublin|Krakow|Milan|Athens|Porto|Zurich|Hamburg|Seville|Riga|Lyon|Naples|Ghent}"
  fault: "{freezes at startup|loses my drafts|crashes during export|shows a blank window|stops syncing|duplicates my entries}"
  person: "{Maria Okafor|Tom Lindqvist|Priya Nair|Owen Hughes|Hana Sato|Luca Ferri|Nadia Karim|Ben Adler}"
  street: "{2-98} {Harbour Close|Mill Lane|Alder Road|Quarry Street|Fenwick Row|Orchard Way}"
  brand: "{Amber|Copper|Willow|Juniper|Velvet|Maple} {Crumb|Hearth|Whisk|Sparrow}"
  month: "{January|February|March|April|May|June|July|August|September|October|November|December}"
  date: "{2-28} {month}"
  weekday: "{Monday|Tuesday|Wednesday|Thursday|Friday}"
  amount: "£{25-480}.{00|50|95|99}"
  fee: "£{3-19}.{00|50|99}"
  phone: "07700 900{100-999}"
open_lead: "{Hello again.|Something else now.|Sorry to bother you.|I need some help.|One more thing.|Hi there.|Next on my list.}"
follow_lead: "{Okay.|Right.|Got it.|I see.|Hmm.|Fair enough.|That makes sense.|Good to know.|Understood.|Oh, wait.}"
tails:
  - "I {need|would like} this {sorted|settled|finished} by {weekday}."
  - "I {have never done this before|could not find it on your site|want to be sure before I decide}."
  - "My {partner|colleague|neighbour|brother} {was told something different|keeps asking me|had trouble with this last year}."
  - "I am {at work|on the train|on my lunch break} and {a bit rushed|cannot check right now}."
  - "It {has been a long week|was not clear from the email|is getting rather urgent}."
thanks: ["{Thanks|Thank you|Many thanks}, that {helps a lot|clears it up|is what I needed}.", "{You are welcome|Glad to help|My pleasure}. Here are a few last points for your records."]
notes:
  - "I have {logged|recorded|filed} this under ticket {ticket}, so {any colleague|the evening team|whoever answers next} can pick it up without asking you to explain again."
  - "{A written summary|A confirmation|A copy of these details} should reach your inbox within {10-55} minutes; {check the spam folder|look under promotions} if it does not."
  - "Never share {your password|a one-time code|your full card number} with anyone who {rings|texts|emails} claiming to work for us."
  - "Our {phone lines|live agents|specialists} are available until {18-22}:00 on working days, and {weekday2} tends to be the {quietest|busiest} day."
  - "Make sure {notifications are switched on|your contact details are current|our messages are not blocked}, because updates go out automatically."
  - "If you have heard nothing {in three days|by next week|within 48 hours}, reply here and {a supervisor|a senior agent|the duty manager} will review the case."
  - "Your loyalty balance stands at {200-9000} points, which {can go towards a later purchase|stay valid for another year|this does not affect}."
  - "You can follow progress under {Activity|My Requests|Recent Cases} on the website, where {each step is dated|you can also attach files|changes appear within the hour}."
  - "We are {unusually busy|short of staff|upgrading our systems} this week, so {responses|manual checks|approvals} may take {2-4} days longer than normal."
  - "The full {terms|conditions|rules} are in section {2-18} of the {help centre|customer agreement|service guide}, along with some worked examples."
  - "{Please keep|Do not delete|Always save} the confirmation, as it is the {quickest|simplest} proof of what was agreed today."
  - "You may receive a short {survey|feedback form} afterwards; it is optional and takes about {2-6} minutes to complete."
filler:
  shop:
    notes:
      - "Our {city} warehouse currently shows {3-90} units of the {product}, and the count is refreshed {hourly|overnight|twice a day}."
      - "Make sure you {photograph|keep|check} the {label|outer carton|packing slip} for the {product}, in case the carrier disputes anything."
      - "Order {order} came to {amount} including tax, and it was {packed|checked|weighed} by our own staff rather than a marketplace seller."
      - "{Bulky|Fragile|Heavy} goods travel with a separate courier, who {texts|rings} about {20-60} minutes before reaching the door."
      - "As a goodwill gesture I have added a {fee} voucher, {code}, which works on {homeware|accessories|anything outside the sale}."
      - "The manufacturer {revised|repackaged|updated} this {product} recently, so the {manual|fittings|finish} may differ slightly from the pictures."
      - "Never {discard the box|remove the serial sticker|sign for a crushed parcel} until you have inspected the {product} properly."
    topics:
      - - ["{I want a refund for|I would like to return|Please take back} the {product} from order {order}, because it {issue}.", "I am sorry the {product} {issue}. I have approved a return, and {amount} will be refunded once it has been inspected."]
        - ["{Do I need a receipt?|Is proof of purchase required?}", "No paper receipt is needed, since the purchase is already on record."]
        - ["Who {pays for|covers the} postage?", "We do. A prepaid label is on its way, and any post office will accept it."]
        - ["{How long until I see the money?|When will I be paid?}", "Banks usually release a refund {3-9} working days after we scan the parcel."]
        - ["{Could I swap it instead?|What about an exchange?}", "Yes, a replacement {product} can go out as soon as the first one is collected."]
      - - ["{Where is my {product}?|My {product} has not turned up.} Order {order} was due on {date} and tracking {has not moved|shows nothing}.", "The parcel was held at the {city} depot by {a sorting error|bad weather|a torn label}. It is moving again and should arrive in {2-5} days."]
        - ["What if {nobody is home|I am out}?", "The driver tries twice, then leaves it at a pickup point for {7-14} days."]
        - ["{Can you speed it up?|Is there a faster way?}", "I have moved it to express delivery and waived the {fee} surcharge."]
        - ["{Could it be lost?|Should I be worried?}", "That is unlikely, as it was scanned at {time}. Otherwise we would resend it free."]
        - ["{Send it to a locker|Redirect it to a collection point} then.", "The redirection is requested, and a PIN will follow when it is ready to collect."]
      - - ["I was {charged twice|billed two times} for my {product} on {date}, {amount} each time. {Can you look into it?|Please fix this.}", "I can see both entries against order {order}. One is only an authorisation hold, which I have now released."]
        - ["Should I {call|tell} my bank?", "There is no need yet; opening a dispute would freeze the reversal for weeks."]
        - ["{Why did that happen?|Whose mistake was it?}", "The checkout timed out at {time} and submitted the payment again."]
        - ["{Can I have that in writing?|I need something for my accountant.}", "I have issued a corrected invoice showing a single payment of {amount}."]
        - ["It {put me into overdraft|cost me interest}.", "Upload a statement showing the penalty and we will reimburse it in full."]
      - - ["I am {thinking of buying|looking for} a new {product} for {my flat|the office|a student} at around {amount}. What {is available|do you have}?", "The {Classic|Compact|Studio} {product} fits that budget and is rated 4.{1-9} by {40-900} buyers, who praise its {build|design|size}."]
        - ["{How long is the warranty?|And if it breaks?}", "Parts and labour are covered for {2-5} years, excluding accidental damage."]
        - ["Does it come in {grey|white|green|navy}?", "It does, although that shade takes {3-12} more days to dispatch."]
        - ["{Can I pay in instalments?|Could I spread the cost?}", "You can split it into {3-6} monthly payments without interest."]
        - ["{Put one aside|Reserve one} for me.", "One {product} is being held until {date}, with no obligation to buy."]
  travel:
    notes:
      - "Booking {order} is on a {standard|semi-flexible|saver} rate, with {amount} paid so far and local taxes shown separately."
      - "{city} is hosting a {marathon|trade fair|music festival} around {date}, so expect {crowds|road closures|higher prices} near the centre."
      - "Make sure the name on your {passport|identity card} matches the booking exactly, since {staff|our partners} can refuse a mismatch."
      - "Cancellation cover for {city} costs {fee} a person and includes {illness|strikes|missed connections}, but not a change of mind."
      - "The forecast for {city} is {mild|showery|windy|bright} at about {9-27} degrees, though that may shift nearer the day."
      - "Always carry an offline copy of voucher {code}, because {reception|roaming|public wifi} can be unreliable on arrival."
      - "Our representative in {city}, {person}, can help on the spot with {directions|lost documents|supplier disputes}."
    topics:
      - - ["{I need to move|Please change|Rebook} my flight to {city}, booking {order}, to {date} {if possible|in the same cabin}.", "There is a departure to {city} at {time} that day with {2-9} places left. The fare difference is {fee}, and I am holding it for you."]
        - ["{Is luggage included?|How many bags can I take?}", "One cabin bag and one checked case of up to {18-23} kilos are included."]
        - ["{Is it direct?|Are there any stops?}", "It has one stop in {city2}, with {50-95} minutes to connect."]
        - ["How early should I {get there|turn up}?", "Allow two hours, as the desk closes {40-60} minutes before takeoff."]
        - ["{Anything later in the day?|What are the alternatives?}", "A night service leaves at 22:{10-55}, but it lands after public transport stops."]
      - - ["{Find me|I need|Please look for} a hotel in {city} for {2-7} nights from {date}, near the {station|old town|river|museums}.", "The {Regent|Bellevue|Meridian|Astoria} in {city} has a double room for {amount} in total, about {3-15} minutes on foot from there."]
        - ["{Is breakfast included?|Do they feed us in the morning?}", "A buffet is served until ten and costs {fee} a guest."]
        - ["What if {I arrive after midnight|we get in very late}?", "The front desk is staffed all night, and I have warned them not to release the room."]
        - ["Is there {parking|a gym|a laundry}?", "Yes, in the basement, and guests use it without charge."]
        - ["{Can I back out later?|Is a deposit required?}", "Nothing is taken until {2-5} days before the stay, and you may cancel free until then."]
      - - ["My train to {city} on {date} was {70-190} minutes late. {Am I owed compensation?|I want to make a claim.}", "A delay of that length qualifies for {half|a quarter} of the fare. I have opened a claim with the operator for booking {order}."]
        - ["What {documents|evidence} do you need?", "A picture of the ticket is enough, because we can see the arrival records."]
        - ["I had to {take a taxi|buy a meal} too.", "Reasonable extra expenses can be added if you kept the slip."]
        - ["{Cash or vouchers?|How is it paid out?}", "You may choose either, and credit is worth {10-20} percent more."]
        - ["What if they {refuse|say no}?", "We would appeal to the rail ombudsman, which takes about {4-9} weeks."]
  software:
    notes:
      - "{app} {version} is the current release, and it improves {startup speed|search|offline mode|memory use} on older machines."
      - "Never {force a shutdown|delete the data folder|unplug the drive} while {app} is syncing, as that can corrupt the local index."
      - "Your workspace uses {12-95} percent of its storage, mostly for {attachments|old revisions|shared media}, which is within the allowance."
      - "Maintenance on the {city} servers is planned for {date2}, when {app} will be read-only for about {15-90} minutes."
      - "Make sure your {firewall|antivirus|browser extension} is not blocking {app}, since that often causes confusing symptoms."
      - "Diagnostic report {code} has gone to our engineers; it holds {timings|device details|error traces} but none of your content."
      - "The {app} {community forum|video library|handbook} has a walkthrough with screenshots for both desktop and mobile."
    topics:
      - - ["Since {the last update|yesterday|I changed laptops}, {app} {fault} and I get error {100-999}. {What should I do?|I need it for work.}", "When {app} {fault}, a damaged cache is the usual cause. Open Settings, choose Repair, and restart the program."]
        - ["Will I lose {anything|my files}?", "No, only temporary data is removed; your documents remain on the server."]
        - ["{That did not help.|Tried it, same result.}", "Then please reinstall from the download page and run it once as administrator."]
        - ["{Is it just me?|Are other people affected?}", "We have had {12-300} similar reports, and a patch is being tested."]
        - ["Where {are the logs|is that menu}?", "Click the gear in the top corner and scroll down to Advanced."]
      - - ["I {cannot sign in to|am locked out of} my {app} account, and the reset link {has expired|never arrives|opens an empty page}.", "The account was locked at {time} after {3-9} failed attempts. I have lifted the lock and sent a fresh link."]
        - ["{Was I hacked?|Did somebody break in?}", "I see no successful access from any unfamiliar device."]
        - ["How long {is it valid|do I have}?", "The link works once and lapses after {20-60} minutes."]
        - ["{Turn on|Set up} two-step verification.", "It is enabled. Scan the square with an authenticator and print the recovery keys."]
        - ["{Nothing has come through.|Still waiting here.}", "I have resent it through another mail server, which should be quicker."]
      - - ["My {app} subscription renews on {date} for {amount}. {Is there a cheaper plan?|I want to downgrade it.}", "The Basic tier of {app} is {fee} a month and would cover your recent usage. It can start at the next renewal."]
        - ["What would I {give up|miss}?", "You would lose {priority support|custom themes|audit history} and some storage."]
        - ["Can {my team|the family} share it?", "Up to {2-6} people can join, each with a separate login."]
        - ["Any discount for {students|charities|paying yearly}?", "Yes, that takes {10-35} percent off once eligibility is confirmed."]
        - ["What if I {regret it|change my mind}?", "You can upgrade again at any moment and pay only for the remaining days."]
probes:
  constraint:
    - {say: ["<<I can't eat {shellfish|peanuts|sesame}>>, not even a trace, so please bear that in mind.", "Understood, I will."], ask: "Book us a dinner in {city} for {weekday}."}
    - {say: ["Please remember that <<I never fly with {Norvia|SkyLark|AeroVale}>> after what happened last winter.", "That is noted."], ask: "Get me to {city} on {date}, as fast as possible."}
    - {say: ["Can you resend the invoice for {order}? <<I use a wheelchair{| these days}>> and the paper copy is upstairs.", "The invoice has been sent again."], ask: "Put together a day of sightseeing in {city}."}
    - {say: ["Has order {order} shipped? <<I work nights and sleep until {two|three} in the afternoon>>, so I may have missed the text.", "It left the warehouse yesterday."], ask: "Arrange a technician's visit for {weekday}."}
    - {say: ["As a rule, <<nothing made of {leather|wool|down} comes into my house>>. It is a matter of principle.", "I respect that."], ask: "Pick out a warm winter jacket for me."}
    - {say: ["From now on, <<do not suggest anything above £{40-90}>>, as I am saving hard this year.", "I will keep to that."], ask: "Which headphones should I get?"}
    - {say: ["Is the {product} easy to wipe clean? <<Our {two cats chew|kitten chews} on everything>> and it gets messy.", "Yes, a damp cloth is enough."], ask: "Choose some plants for my living room."}
    - {say: ["Could you send the {product} manual as a PDF? <<All my machines run {Linux|Debian|Fedora}>> and your viewer will not open.", "The PDF is on its way."], ask: "Recommend a video editor I could buy."}
  correction:
    - {say: ["The piano should be delivered to {street}, round by the side gate.", "I have put down {street}.", "<<Correction: it is {street2} now.>> I gave you the old one earlier.", "Thanks, I have changed it."], ask: "Where is the piano being delivered?"}
    - {say: ["The fitter can reach me on {phone} when he is on his way.", "I will give him {phone}.", "I mixed up the digits before, sorry. <<It should be {phone2}.>>", "That is updated."], ask: "Which number will the fitter ring?"}
    - {say: ["We are expecting {20-39} guests at the anniversary party, so note that for the caterer.", "The caterer will be told.", "More cousins have said yes, so <<make that {41-60} of us>>.", "I have raised the figure."], ask: "How many guests is the anniversary caterer expecting?"}
    - {say: ["Schedule the boiler inspection for {date}, if they have a free slot.", "It is down for {date}.", "Scrap the day I gave you for the inspection; <<{date2} suits me better>>.", "It has been moved."], ask: "When is somebody coming about the boiler?"}
    - {say: ["{person} will collect the spare keys from your desk on my behalf.", "We will expect {person}.", "Change of plan: <<{person2} is coming for them instead>>, as the other one is ill.", "I have replaced the name."], ask: "Who is collecting the spare keys?"}
    - {say: ["Cut the kitchen blind to {80-110} cm wide, please, in plain linen.", "The workshop has the size.", "I measured again and was way off: <<it is really {115-150} cm>>.", "Luckily nothing was cut yet."], ask: "Confirm the width of the kitchen blind."}
  paraphrase:
    - {say: ["For your records, <<I have been a {vet|pharmacist|surveyor} for {6-25} years>>, in case there is a trade discount.", "I will check that."], ask: "What do I do for a living?"}
    - {say: ["<<My daughter turns {6-14} on {date}>>, so I will be shopping a lot that month.", "How exciting for her."], ask: "When is my kid's birthday?"}
    - {say: ["Tell the courier that <<the keypad at our entrance takes {1000-9999}>>, followed by the hash key.", "The courier will be told."], ask: "How does someone get into my building?"}
    - {say: ["<<I drive a {2012-2023} {Skoda Fabia|Honda Jazz|Kia Ceed}>>, so large boxes are hard for me to pick up.", "We can bring those to you."], ask: "Which car do I own?"}
    - {say: ["<<I was born and raised in {city}>>, so it is nice to see you have a branch there.", "What a coincidence."], ask: "What is my home town?"}
    - {say: ["<<I left {Shopwell|BuyRight|Cartly} because they leaked my details>>, and I hope you are more careful.", "We take that seriously."], ask: "Why did I quit the previous retailer?"}
  order:
    - {say: ["Have the watch engraved with <<“{Every hour with you counts|Time brought me home}, {1990-2020}”>> on the back.", "The jeweller has the wording."], ask: "Translate the engraving into French."}
    - {say: ["The card with the flowers should read <<“{Get well soon|Back on your feet soon}, we all miss you on floor {2-9}”>>.", "The florist will write that."], ask: "Make the message with the bouquet rhyme."}
    - {say: ["What would it cost to have my old bicycle fully serviced at your workshop?", "That would be <<{amount} for labour and {fee} for cables>>."], ask: "Add up the bicycle estimate and split it in two."}
    - {say: ["How big is the oak wardrobe in your spring catalogue once it is assembled?", "It stands <<{180-220} cm high, {90-160} cm wide and {50-65} cm deep>>."], ask: "Convert the wardrobe's dimensions to inches."}
    - {say: ["Where do I meet the guide for the kayak tour, and at what time?", "Be at <<pier {2-19}, beside the blue kiosk, at {time}>>."], ask: "Write a text telling my friend how to join the kayaking."}
    - {say: ["Our choir needs T-shirts: <<{3-9} small, {10-19} medium and {3-9} large>>. Can you supply those?", "Yes, all are in stock."], ask: "Double the choir's quantities and list them."}
  edit:
    - {script: photos, say: ["Write me a script that sorts my photos into folders by month.", "Here you are:\n\n{draft}", "The photo script should copy rather than move, and handle PNG too.", "Updated:\n\n<<{revised}>>"], ask: "Add a dry-run option to the photo script."}
    - {script: expenses, say: ["Could you write a script that totals my spending per merchant from a CSV file?", "This will do it:\n\n<<{draft}>>"], before: ["Can we go back to the spending script you wrote?", "Of course. What should change?"], ask: "Now make it print the largest first."}
    - {row: "| {product#} | {1-9} | {amount#} |", draft: "| Item | Quantity | Price |\n|---|---|---|\n{rows}", say: ["Make a table of things to buy for our holiday cottage, with prices.", "Here is a start:\n\n<<{draft}>>"], before: ["I need that cottage table again.", "I have it. What shall I do with it?"], ask: "Now sort it by price."}
    - {row: "| {city#} | {1-4} | {amount#} |", draft: "| Stop | Nights | Cost |\n|---|---|---|\n{rows}[[=>\n| Paris | 2 | {amount} |]]", say: ["Lay out a table of stops for my sabbatical tour, with nights and costs.", "One possibility:\n\n{draft}", "Put two nights in Paris at the end of the sabbatical table.", "Done:\n\n<<{revised}>>"], ask: "Drop the dearest stop from the sabbatical table."}
    - say: ["Draft a letter to my landlord about the damp in the bedroom, for me to sign.", "Here is a draft:\n\n<<{draft}>>"]
      draft: "Dear {person},\n\nI am writing about the damp in the bedroom, which I first reported on {date}. Since then the stain has spread across the outer wall, the paint has begun to peel, and mould returns within days of being cleaned away. I air the room every morning and keep the heating on, so I believe the cause is the broken gutter above the window.\n\nI have already spent {amount} on dealing with the damage. Please arrange for a qualified builder to examine the wall within {10-21} days, and let me know when the repairs will begin. I can provide access on any {weekday}. I have enjoyed living here and would much prefer to settle this between us, without involving the council.\n\nYours sincerely,\nYour tenant"
      ask: "Make the letter to my landlord firmer."
    - say: ["Write a letter to my gym ending my membership, since the pool is always shut.", "You could send this:\n\n<<{draft}>>"]
      draft: "Dear {person},\n\nPlease accept this as notice that I am ending my membership, number {code}, with effect from {date}. I joined mainly in order to swim, but the pool has been closed for {5-14} weeks and nobody at reception can tell me when it will reopen. The evening classes offered in its place have been full each time I have tried to attend.\n\nAs the facilities I paid for were not available, I ask you to waive the notice period and repay {amount}. Please also stop the direct debit and confirm that nothing further is owed. I will hand in my locker key this week. Your trainers have always been kind, and I would consider rejoining once the work is complete.\n\nYours sincerely,\nA former member"
      ask: "Cut the gym letter to half its length."
  sequence:
    - {first: true, say: ["<<Hello, do you sell gift cards, and could I load one with {amount}?>>", "We do, for any value."], ask: "What did I ask you first?"}
    - {first: true, say: ["<<Good morning, is your showroom in {city} open on public holidays?>>", "It is, with shorter hours."], ask: "Remind me which question I started this conversation with."}
    - {say: ["<<Give me a quote for reupholstering a {velvet|corduroy} sofa with three seats.>>", "It comes to {amount}.", "<<Do you take {old batteries|used ink cartridges} for recycling at your stores?>>", "Yes, at every till."], ask: "What did I ask right after the quote for the sofa?"}
    - {say: ["<<Can I get your catalogue in {Welsh|Polish|large print} for an elderly friend?>>", "Yes, I will post one.", "<<How much is it to hire a {trailer|roof box} and skis for a weekend?>>", "It comes to {amount}."], ask: "What did I ask just before the ski hire?"}
  proposal:
    - {say: ["We are moving house in {month} and I have no idea how to organise it.", "I suggest this: <<boxes arrive on {date}, a crew of {2-4} loads the van a week later, and the rest goes into storage for {amount}>>."], ask: "Go ahead with the plan you proposed for the move."}
    - {say: ["My late father left shelves of cassettes. How could I preserve them?", "I would <<post them in batches of {10-30} to our {city} studio, have them digitised, and keep two copies for {amount}>>."], ask: "Let's do what you recommended for Dad's tapes."}
    - {say: ["I am opening a small bakery and need ideas for what to call it.", "Three ideas: <<first {brand}, second {brand2}, third {brand3}>>."], ask: "Let's take the second name you suggested."}
    - {say: ["A colleague retires next month. What could our department do for her?", "You could choose <<a {pottery|cookery} class, a {balloon ride|river cruise}, or a {framed map|rose tree} at {amount}>>."], ask: "We'll go with your last idea for the retirement."}
